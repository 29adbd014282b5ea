"""Serve PyTorch's pinned memory from pinalloc."""

from __future__ import annotations

import ctypes
import importlib
import os

import pinalloc
from pinalloc import _adapter, _core


def _spare_forks(allocator: pinalloc.Allocator | None) -> pinalloc.Allocator | None:
    """Each forked worker would otherwise get a copy of all the pinned memory."""
    if allocator is None:
        return None if os.environ.get("PINALLOC_ALLOCATOR") else pinalloc.Allocator(fork="any")
    if not isinstance(allocator, pinalloc.Allocator):
        raise TypeError(f"{allocator!r} is not a pinalloc.Allocator")
    if allocator._traits.keys() & {"fork", "method"}:
        return allocator
    return pinalloc.Allocator(fb_data=allocator._fb_data, fork="any", **allocator._traits)


def install(allocator: pinalloc.Allocator | None = None) -> pinalloc.Allocator | None:
    """Replace PyTorch's pinned allocator, which rounds each size up to a power of two.

    The first call builds an adapter, which takes a C++ compiler and some seconds, and keeps it for
    later processes.  Another call changes the traits of new tensors.  For a PyTorch without CUDA
    or ROCm, it does nothing.  It returns the tensors' allocator, for pinalloc.reserve().
    """
    allocator = _spare_forks(allocator)
    torch = importlib.import_module("torch")
    plugin = _adapter.plugin_for(torch)
    if plugin:
        address = _core.keep_allocator(allocator._handler) if allocator else None
        _adapter.attach(torch, plugin).pinalloc_torch_serve(ctypes.c_void_p(address))
    return allocator
