"""Measure PyTorch's pinned allocator or ours on the fake driver, and print as a worker does.

Usage: tensors.py torch|pinalloc WORKLOAD SECONDS
"""

from __future__ import annotations

import collections
import ctypes
import importlib
import os
import random
import sys
import timeit
from collections.abc import Callable, Iterable
from typing import Any

MIB = 1 << 20
SCALE = int(os.environ.get("SCALE", 1))
torch: Any = importlib.import_module("torch")


def ask_fake(index: int) -> int:
    """Call a member of the fake's struct fake_control."""
    table = (ctypes.c_void_p * 24).in_dll(ctypes.CDLL("libcuda.so.1"), "fake_control")
    return int(ctypes.CFUNCTYPE(ctypes.c_uint64)(table[index] or 0)())


CALLS_BY_THIS_THREAD, RANGE_BYTES = 11, 15


def pinned(size: int) -> Any:
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def footprint(sizes: Iterable[int], kept: int | None) -> None:
    """Each tensor is copied, and dropped once `kept` later ones exist.  The device keeps up."""
    target = torch.empty(64, dtype=torch.uint8, device="cuda")
    tensors: collections.deque[Any] = collections.deque(maxlen=kept)
    live = peak = 0
    for size in sizes:
        tensor = pinned(size)
        live = max(live, size + sum(other.nbytes for other in tensors))
        peak = max(peak, ask_fake(RANGE_BYTES))
        target.copy_(tensor[:64], non_blocking=True)
        torch.cuda.synchronize()
        tensors.append(tensor)
    print("needed", live, "\npinned", peak)


def weights() -> None:
    """Four layers of Qwen2.5-7B, in two bytes a number."""
    hidden, shared, inner = 3584, 512, 18944
    matrices = [hidden, shared, shared, hidden, inner, inner, inner]
    layer = [hidden * rows for rows in matrices] + [hidden, shared, shared, hidden, hidden]
    footprint([2 * numbers for numbers in layer] * 4 * SCALE, None)


def batches() -> None:
    rng = random.Random(int(os.environ.get("SEED", 1)))
    footprint((rng.randrange(4 * MIB, 64 * MIB) for _ in range(1000 * SCALE)), 4)


def count_calls(source: Callable[[], Any]) -> None:
    target, stream = torch.empty(MIB, dtype=torch.uint8, device="cuda"), torch.cuda.current_stream()
    for _ in range(2):  # the first round warms up
        before = ask_fake(CALLS_BY_THIS_THREAD)
        for _ in range(100):
            target.copy_(source(), non_blocking=True)
            stream.synchronize()
    print("calls", (ask_fake(CALLS_BY_THIS_THREAD) - before) / 100)


def copy_again() -> None:
    tensor = pinned(MIB)
    count_calls(lambda: tensor)


def time_empty(size: int) -> None:
    timer = timeit.Timer(lambda: pinned(size))
    rounds = [timer.timeit(1000)]
    while sum(rounds[1:]) < float(sys.argv[3]):
        rounds.append(timer.timeit(1000))
    print("nanoseconds", sorted(rounds)[len(rounds) // 2] * 1e6)


WORKLOADS: dict[str, Callable[[], None]] = {
    "torch-weights": weights,
    "torch-batches": batches,
    "torch-copy": lambda: count_calls(lambda: pinned(MIB)),
    "torch-again": copy_again,
    "torch-empty": lambda: time_empty(4000),
    "torch-empty-4m": lambda: time_empty(4 * MIB),
}

if sys.argv[1] == "pinalloc":
    importlib.import_module("pinalloc.torch").install()
WORKLOADS[sys.argv[2]]()
