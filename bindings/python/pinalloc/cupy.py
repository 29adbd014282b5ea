"""Serve CuPy's pinned memory from pinalloc."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

import numpy as np

import pinalloc

if TYPE_CHECKING:
    from pinalloc import Allocator


class _Memory:
    """What CuPy's PinnedMemoryPointer keeps alive, and reads `ptr` and `size` from."""

    def __init__(self, size: int, allocator: Allocator | None) -> None:
        self._array = (allocator.empty if allocator else pinalloc.empty)(size, np.uint8)
        self.ptr: int = self._array.ctypes.data
        self.size = size

    def __int__(self) -> int:
        return self.ptr


def install(allocator: Allocator | None = None) -> None:
    """Replace CuPy's pinned memory pool, which rounds each size up to a power of two.

    CuPy keeps a buffer until its own copies from it have ended, so those need no hold.
    """
    cuda = importlib.import_module("cupy.cuda")
    cuda.set_pinned_memory_allocator(
        lambda size: cuda.PinnedMemoryPointer(_Memory(size, allocator), 0)
    )
