"""Serve PyTorch's pinned memory from pinalloc."""

from __future__ import annotations

import ctypes
import importlib
from typing import TYPE_CHECKING

from pinalloc import _adapter, _core

if TYPE_CHECKING:
    from pinalloc import Allocator


def install(allocator: Allocator | None = None) -> None:
    """Replace PyTorch's pinned allocator, which rounds each size up to a power of two.

    The first call builds an adapter, which takes a C++ compiler and some seconds, and keeps it for
    later processes.  Another call changes the allocator of new tensors.  For a PyTorch without
    CUDA or ROCm, it does nothing.
    """
    address = _core.keep_allocator(allocator._handler) if allocator is not None else None
    torch = importlib.import_module("torch")
    plugin = _adapter.plugin_for(torch)
    if plugin:
        _adapter.attach(torch, plugin).pinalloc_torch_serve(ctypes.c_void_p(address))
