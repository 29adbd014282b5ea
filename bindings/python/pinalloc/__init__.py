"""Pinned (page-locked) host memory for NumPy, CuPy and PyTorch."""

from __future__ import annotations

import atexit
import contextlib
import enum
import errno
import operator
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pinalloc import _core, cupy
from pinalloc._core import DowngradeWarning, trim

__all__ = [
    "Allocator",
    "DowngradeWarning",
    "State",
    "Stats",
    "cupy",
    "empty",
    "hold",
    "numpy_allocator",
    "register",
    "state",
    "stats",
    "trim",
    "zeros",
]
__version__ = _core.version

_Array = TypeVar("_Array")

# The keys of pinalloc.h, each with its named values.
_TRAITS: dict[str, tuple[int, dict[str, int]]] = {
    "alignment": (2, {}),
    "pool_size": (4, {}),
    "fallback": (5, {"default_mem_fb": 11, "null_fb": 12, "abort_fb": 13, "allocator_fb": 14}),
    "pinned": (7, {}),
    "partition": (8, {"environment": 15, "nearest": 16, "blocked": 17, "interleaved": 18}),
    "pin_device": (9, {}),
    "preferred_device": (10, {}),
    "part_size": (14, {}),
    "numa_node": (1024, {}),
    "huge_pages": (1025, {"off": 1024, "transparent": 1025, "hugetlb": 1026}),
    "method": (1026, {"driver": 1027, "register": 1028}),
    "fork": (1027, {"copy": 1029, "omit": 1030}),
}


class State(enum.IntEnum):
    UNKNOWN = 0  # not memory that pinalloc manages
    PAGEABLE = 1
    LOCKED = 2  # by the kernel; no device knows it
    DEVICE = 3


class Stats(NamedTuple):
    """The counters of pin_get_stats(3)."""

    live_bytes: int
    held_bytes: int
    cached_bytes: int
    pinned_bytes: int
    peak_pinned_bytes: int
    idle_bytes: int
    pageable_bytes: int
    metadata_bytes: int
    budget_bytes: int
    regions: int
    kernel_calls: int
    kernel_ns: int
    driver_calls: int
    driver_ns: int
    downgrades_memlock: int
    downgrades_budget: int
    downgrades_pool_size: int
    downgrades_driver: int
    downgrades_registration: int
    downgrades_placement: int


def _pack_trait(name: str, value: int | str) -> bytes:
    if name not in _TRAITS:
        raise TypeError(f"{name!r} is not a trait; there are {', '.join(_TRAITS)} and fb_data")
    key, named = _TRAITS[name]
    if named and value not in named:
        raise ValueError(f"trait {name}: {value!r} is not one of {', '.join(named)}")
    number = named[value] if isinstance(value, str) and named else operator.index(value)  # type: ignore[arg-type]
    if not 0 <= number < 2**64 - 1:
        raise ValueError(f"trait {name}: {number} is out of range")
    return struct.pack("@iN", key, number)


class Allocator:
    """A source of arrays with traits, such as ``Allocator(alignment=4096, partition="nearest")``.

    It lives as long as any of its arrays.
    """

    def __init__(self, *, fb_data: Allocator | None = None, **traits: int | str) -> None:
        packed = b"".join(_pack_trait(name, value) for name, value in traits.items())
        self._handler: object = _core.new_handler(packed, fb_data._handler if fb_data else None)
        self.empty = _core.bind(self._handler, np.empty)
        self.zeros = _core.bind(self._handler, np.zeros)


_default_handler = _core.new_handler(None, None)
empty = _core.bind(_default_handler, np.empty)
zeros = _core.bind(_default_handler, np.zeros)
atexit.register(_core.catch_up)


@contextlib.contextmanager
def numpy_allocator(allocator: Allocator | None = None) -> Iterator[None]:
    """Pin the arrays that NumPy makes in this thread or task.  Warnings come at the end."""
    _core.catch_up()
    previous = _core.set_handler(allocator._handler if allocator else _default_handler)
    try:
        yield
    except MemoryError as error:
        cause = _core.catch_up()
        if cause is None:
            raise
        raise MemoryError(cause) from error
    finally:
        _core.set_handler(previous)
        _core.catch_up()


def _extent(array: Any) -> tuple[int, int]:
    """Give the lowest address of an array, a tensor or a buffer, and the bytes to its end."""
    if hasattr(array, "data_ptr"):
        address, item = array.data_ptr(), array.element_size()
        shape, strides = array.shape, [stride * item for stride in array.stride()]
    else:
        view = array if isinstance(array, np.ndarray) else np.asarray(memoryview(array))
        address, item, shape, strides = view.ctypes.data, view.itemsize, view.shape, view.strides  # type: ignore[assignment]
    if 0 in shape:
        return address, 0
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides)]
    return address + sum(min(reach, 0) for reach in reaches), item + sum(map(abs, reaches))


def state(array: object) -> State:
    """Tell whether the start of an array, a tensor or a buffer, or an address, is pinned."""
    address = int(array) if isinstance(array, (int, np.integer)) else _extent(array)[0]
    return State(_core.state(address))


def stats() -> Stats:
    return Stats(*struct.unpack_from(f"@{len(Stats._fields)}Q", _core.stats()))


@contextlib.contextmanager
def register(array: _Array) -> Iterator[_Array]:
    """Pin an existing array in place.  Wait for its copies before the block of code ends."""
    # A buffer that is lent cannot be resized.
    is_buffer = not isinstance(array, np.ndarray) and not hasattr(array, "data_ptr")
    with memoryview(array if is_buffer else b""):  # type: ignore[arg-type]
        address, size = _extent(array)
        try:
            if size:
                _core.set_registered(address, size, True)
        except DowngradeWarning:
            _core.set_registered(address, size, False)
            raise
        try:
            yield array
        finally:
            if size:
                _core.set_registered(address, size, False)


def _handle_of(stream: Any) -> int:
    for name in ("cuda_stream", "ptr"):  # PyTorch's, and CuPy's
        stream = getattr(stream, name, stream)
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = operator.index(stream)
    if not 0 <= handle < 2**64:
        raise ValueError(f"{handle} is not a stream")
    return handle


def hold(array: object, stream: object, plugin: str | None = None) -> None:
    """Keep an array's memory from being reused until the stream's work so far has ended.

    The stream is CuPy's, PyTorch's or an integer.  The plugin is "cuda" or, failing that, "hip".
    """
    address, handle = _extent(array)[0], _handle_of(stream)
    try:
        _core.hold(address, plugin or "cuda", handle)
    except OSError as error:
        if plugin or error.errno != errno.ENODEV:
            raise
        try:
            _core.hold(address, "hip", handle)
        except OSError as second:
            raise (error if second.errno == errno.ENODEV else second) from None
