#!/usr/bin/env python3
"""A NumPy array over a pinned block, through ctypes.

Usage: numpy_array.py [path of libpinalloc.so]
"""

import ctypes
import math
import sys
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt

STATES = ("unknown", "pageable", "locked", "device")  # pin_state_t


def load(path: str) -> ctypes.CDLL:
    """Load pinalloc.  Without these prototypes, ctypes would cut pointers to 32 bits."""
    lib = ctypes.CDLL(path)
    lib.pin_alloc.argtypes = [ctypes.c_size_t, ctypes.c_void_p]
    lib.pin_alloc.restype = ctypes.c_void_p
    lib.pin_free.argtypes = [ctypes.c_void_p]
    lib.pin_free.restype = None
    lib.pin_state.argtypes = [ctypes.c_void_p]
    lib.pin_last_error.restype = ctypes.c_char_p
    return lib


def pinned_empty(
    lib: ctypes.CDLL, shape: tuple[int, ...], dtype: npt.DTypeLike
) -> npt.NDArray[Any]:
    """As numpy.empty.  The block is freed when the array and all views of it are gone."""
    buffer_type = ctypes.c_byte * max(math.prod(shape) * np.dtype(dtype).itemsize, 1)
    address = lib.pin_alloc(ctypes.sizeof(buffer_type), None)
    if not address:
        raise MemoryError(lib.pin_last_error().decode())
    buffer = buffer_type.from_address(address)
    # Not at exit, when the array may still be in use.
    weakref.finalize(buffer, lib.pin_free, address).atexit = False
    return np.ndarray(shape, dtype, memoryview(buffer))


def main() -> None:
    lib = load(sys.argv[1] if len(sys.argv) > 1 else "libpinalloc.so.0")
    image = pinned_empty(lib, (480, 640), np.float32)
    image[:] = 0.5
    print(f"{image.shape} array: {STATES[lib.pin_state(image.ctypes.data)]}, sum {image.sum()}")


if __name__ == "__main__":
    main()
