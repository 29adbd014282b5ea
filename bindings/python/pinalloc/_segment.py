"""One large pinned range: private memory, shared memory or a file."""

from __future__ import annotations

import operator
import os
from typing import Any

from pinalloc import _core, _protect, _traits


def _identity_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:  # another rank has removed it
        return None
    return status.st_dev, status.st_ino


def _check_size(size: int) -> int:
    if operator.index(size) < 0:
        raise ValueError(f"a size cannot be negative: {size}")
    return min(size, 2**63 - 1)


class Segment(_core.Segment):
    """A buffer, as in ``np.frombuffer(Segment("/dev/shm/pool", 8 << 30, unit=1 << 20), "u1")``.

    Without a path it is private.  A size of 0 is the file's own.  Beside the traits of placement,
    it takes unit, background and read_only.  It closes when it and all its views are gone.
    """

    path: str | None
    _is_read_only: bool
    _identity: tuple[int, int] | None

    def __new__(
        cls, path: str | os.PathLike[str] | None = None, size: int = 0, **traits: int | str
    ) -> Segment:
        name = None if path is None else os.fsdecode(path)
        if name and not os.path.isabs(name):
            name = os.path.join(os.getcwd(), name)
        read_only = bool(traits.get("read_only"))
        self = super().__new__(cls, name, _check_size(size), _traits.pack(traits), read_only)
        self.path, self._identity = name, _identity_of(name) if name else None
        self._is_read_only = read_only
        if traits.get("pinned", True) and _core.device_count() > 0:
            _protect.protect_arrays()
        return self

    def wait(self, size: int | None = None) -> None:
        """Return when so many bytes from the start are pinned, or all; or raise the failure."""
        goal = len(self) if size is None else min(_check_size(size), len(self))
        while (pinned := self.pinned) < goal:
            self._wait(pinned + 1)  # piece by piece, so that Ctrl-C is heard

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None:
            raise TypeError("only a Segment with a path can be sent to another process")
        return _open_again, (self.path, len(self), self._identity, self._is_read_only)

    def __repr__(self) -> str:
        return f"<pinalloc.Segment {self.path!r}: {len(self)} bytes, {self.pinned} pinned>"


def _open_again(path: str, size: int, identity: object, read_only: bool) -> Segment:
    """A worker needs only the pages.  To pin them again would start a GPU in each."""
    if not identity or _identity_of(path) != identity:
        raise FileNotFoundError(f"{path} is no longer the file of the Segment that was sent")
    return Segment(path, size, read_only=read_only, pinned=False)
