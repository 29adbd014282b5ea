"""Keep eight NumPy arrays of varying sizes, and replace one at a time.

The dense ones are computed from each other.  The sparse ones are zeroes with a few entries.
"""

from __future__ import annotations

import os
import random
import sys

import numpy
from numpy.typing import NDArray

SCALE = int(os.environ.get("SCALE", "1"))
Array = NDArray[numpy.float64]


def dense(seed: random.Random) -> Array:
    """From 80 KiB to 40 MiB, with two temporaries."""
    values = numpy.arange(int(10_000 * SCALE * 2 ** seed.uniform(0, 9)), dtype=numpy.float64)
    result: Array = numpy.sqrt(values * 2 + values)
    return result


def sparse(seed: random.Random) -> Array:
    """From 1 to 256 MiB."""
    values = numpy.zeros(int(2 ** seed.uniform(17, 25)) * SCALE)
    start = seed.randrange(len(values) - 1000)
    values[start : start + 1000] = 1
    return values


def main(kind: str) -> None:
    seed = random.Random(1)
    make, steps = {"dense": (dense, 200), "sparse": (sparse, 2000)}[kind]
    live = [make(seed) for _ in range(8)]
    total = 0.0
    for _ in range(steps):
        live[seed.randrange(len(live))] = array = make(seed)
        total += array[len(array) // 2]
    print(total)


if __name__ == "__main__":
    main(sys.argv[1])
