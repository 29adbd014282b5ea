"""Pinned (page-locked) host memory for NumPy, CuPy and PyTorch."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import enum
import errno
import operator
import os
import struct
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from pinalloc import _core, _protect, _traits, cupy
from pinalloc import torch as torch  # not in __all__, where it would hide PyTorch
from pinalloc._core import DowngradeWarning, trim
from pinalloc._segment import Segment

__all__ = [
    "Allocator",
    "DowngradeWarning",
    "Info",
    "Registration",
    "Segment",
    "State",
    "Stats",
    "configure",
    "cupy",
    "empty",
    "hold",
    "numpy_allocator",
    "query",
    "register",
    "reserve",
    "state",
    "stats",
    "trim",
    "wait_holds",
    "zeros",
]
__version__ = _core.version

_Array = TypeVar("_Array")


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


class Info(NamedTuple):
    """What pin_query(3) tells of a block, a registered range or a segment."""

    block: int
    block_size: int
    region: int
    region_size: int
    state: State
    method: str | None  # "mlock", "register" or "driver"
    node: int | None
    holds: int
    provider: str | None
    plugins: tuple[str, ...]
    refused: tuple[str, ...]


class Allocator:
    """A source of arrays with traits, such as ``Allocator(alignment=4096, partition="nearest")``.

    It lives as long as any of its arrays.
    """

    def __init__(self, *, fb_data: Allocator | None = None, **traits: int | str) -> None:
        self._traits, self._fb_data = traits, fb_data
        packed = _traits.pack(traits)
        self._handler: object = _core.new_handler(packed, fb_data._handler if fb_data else None)
        self.empty = _core.bind(self._handler, np.empty)
        self.zeros = _core.bind(self._handler, np.zeros)


_default_handler = _core.new_handler(None, None)
empty = _core.bind(_default_handler, np.empty)
zeros = _core.bind(_default_handler, np.zeros)
atexit.register(_core.catch_up)
_core.call_when_pinned(_protect.protect_arrays)

# NumPy's handler from before the outermost numpy_allocator().
_outer_handler = contextvars.ContextVar[object]("pinalloc's outer handler", default=None)


def _end_numpy_allocator_in_child() -> None:
    if _outer_handler.get():
        _core.set_handler(_outer_handler.get())
        _outer_handler.set(None)


os.register_at_fork(after_in_child=_end_numpy_allocator_in_child)


@contextlib.contextmanager
def numpy_allocator(allocator: Allocator | None = None) -> Iterator[None]:
    """Pin the arrays that NumPy makes in this thread or task.  Warnings come at the end."""
    _protect.protect_arrays(is_required=True)
    _core.catch_up()
    process, outer = os.getpid(), _outer_handler.get()
    previous = _core.set_handler(allocator._handler if allocator else _default_handler)
    _outer_handler.set(outer or previous)
    try:
        yield
    except MemoryError as error:
        cause = _core.catch_up()
        if cause is None:
            raise
        raise MemoryError(cause) from error
    finally:
        if os.getpid() == process:
            _core.set_handler(previous)
            _outer_handler.set(outer)
        _core.catch_up()


def _extent(array: Any) -> tuple[int, int]:
    """Give the lowest address of an array, tensor, storage or buffer, and the bytes to its end."""
    if hasattr(array, "data_ptr") and not hasattr(array, "stride"):
        return array.data_ptr(), array.nbytes()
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


def _address_of(array: object) -> int:
    return int(array) if isinstance(array, (int, np.integer)) else _extent(array)[0]


def state(array: object) -> State:
    """Tell whether the start of an array, tensor, storage or buffer, or an address, is pinned."""
    return State(_core.state(_address_of(array)))


def query(array: object) -> Info:
    """Describe the block, registered range or segment in which it starts, or raise ValueError."""
    info = Info(*_core.query(_address_of(array)))
    return info._replace(state=State(info.state), node=None if info.node == -1 else info.node)


def reserve(size: int, allocator: Allocator | None = None) -> None:
    """Pin so many bytes now, for that allocator's later arrays, and keep them until trim()."""
    if operator.index(size) < 0:
        raise ValueError(f"cannot reserve {size} bytes")
    _core.reserve(size, allocator._handler if allocator else _default_handler)


def configure(**settings: int | str) -> None:
    """Change settings without the environment, as in ``configure(max="2G", strict=True)``."""
    # Only these two take lists.  In any other, a comma would begin the next setting.
    for name, value in settings.items():
        if "," in str(value) and name.lower() not in ("plugins", "allocator"):
            raise ValueError(f"the setting {name} cannot have a comma: {value!r}")
    _core.configure(",".join(f"{name}={value}" for name, value in settings.items()))


def stats() -> Stats:
    return Stats(*struct.unpack_from(f"@{len(Stats._fields)}Q", _core.stats()))


class Registration(contextlib.ContextDecorator, Generic[_Array]):
    """An array that register() has pinned.  Both last until close(), or the end of a ``with``."""

    def __init__(self, array: _Array) -> None:
        self.array = array
        self.__enter__()

    def __enter__(self) -> _Array:
        if self not in _registered:
            self._open()
        return self.array

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        # A buffer that is lent cannot be resized.
        is_buffer = not isinstance(self.array, np.ndarray) and not hasattr(self.array, "data_ptr")
        loan = memoryview(self.array if is_buffer else b"")  # type: ignore[arg-type]
        address, size = _extent(self.array)
        try:
            if size:
                _core.set_registered(address, size, True)
        except DowngradeWarning:
            _core.set_registered(address, size, False)
            raise
        _registered[self] = address, size, loan
        if size and _core.state(address) == State.DEVICE:
            _protect.protect_arrays()

    def close(self) -> None:
        """Unpin the array, once its holds have ended."""
        address, size, loan = _registered.pop(self, (0, 0, memoryview(b"")))
        with loan:
            if size:
                _core.set_registered(address, size, False)


# This keeps each array alive, as memory must not be freed while a driver has it.
_registered: dict[Registration[Any], tuple[int, int, memoryview]] = {}


def register(array: _Array) -> Registration[_Array]:
    """Pin an existing array, tensor, storage or buffer in place, until the result is closed."""
    return Registration(array)


def _handle_of(stream: Any) -> int:
    for name in ("cuda_stream", "ptr"):  # PyTorch's, and CuPy's
        stream = getattr(stream, name, stream)
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = operator.index(stream)
    if not 0 <= handle < 2**64:
        raise ValueError(f"{handle} is not a stream")
    return handle


def _hold(address: int, handle: int, plugin: str | None) -> None:
    absent = []
    for name in [plugin] if plugin else ["cuda", "hip"]:
        try:
            return _core.hold(address, name, handle)
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            absent.append(error)
    # A copy is done with memory that no device has pinned when its call returns.
    if plugin not in (None, "cuda", "hip", "hsa") or _core.state(address) == State.DEVICE:
        raise absent[0]
    return None


def hold(array: object, stream: object, plugin: str | None = None) -> None:
    """Keep an array's memory from being reused until the stream's work so far has ended.

    The stream is CuPy's, PyTorch's or an integer.  The plugin is "cuda" or, failing that, "hip".
    """
    address, size = _extent(array)
    pytorch: Any = sys.modules.get("torch")
    if not size:
        return
    if not isinstance(stream, getattr(pytorch, "Stream", ())):
        _hold(address, _handle_of(stream), plugin)
    elif (given := cast(Any, stream)).device.type != "cpu":
        names = {
            name: getattr(given, name) for name in ("stream_id", "device_index", "device_type")
        }
        # A default stream's handle means that of the current device.
        with pytorch.cuda.device(given.device):
            _hold(address, pytorch.cuda.Stream(**names).cuda_stream, plugin)


def wait_holds() -> None:
    """Wait until all earlier holds have ended.  A captured copy's lasts as long as its graph."""
    outcome: Future[None] = Future()

    def wait() -> None:
        try:
            _core.wait_holds()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    # No signal ends the library's wait, so Ctrl-C needs it to be on another thread.
    threading.Thread(target=wait, daemon=True).start()
    outcome.result()
