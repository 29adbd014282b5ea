"""Have PyTorch hold our arrays during its copies, whichever of the two is imported first.

PyTorch sees that such an array is pinned, and so returns from a copy before it has run.  But it
keeps only its own memory from being reused until then.
"""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pinalloc import _adapter, _core

_is_required = False  # since numpy_allocator() pins arrays that the program cannot hold by hand
_is_settled = False


def _protect(torch: ModuleType) -> None:
    global _is_settled
    plugin = _adapter.plugin_for(torch)
    try:
        if plugin:
            _adapter.attach(torch, plugin)
    except (RuntimeError, OSError) as error:
        if _core.device_count() > 0:
            danger = "PyTorch's non_blocking copies would use pinalloc's arrays after their end"
            if _is_required:
                raise RuntimeError(f"numpy_allocator() is refused, as {danger}: {error}") from None
            warnings.warn(f"{danger}; call pinalloc.hold: {error}", RuntimeWarning, stacklevel=3)
            return
    _is_settled = True


class _Loader:
    """Stands in for PyTorch's loader until the import begins."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        _protect(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                spec.loader = spec.loader and _Loader(spec.loader)
                return spec  # type: ignore[no-any-return]
        return None


_finder = _Finder()


def protect_arrays(*, is_required: bool = False) -> None:
    """Without the adapter this warns, or if it is required raises; now, or at PyTorch's import."""
    global _is_required
    _is_required |= is_required
    if _is_settled:
        return
    if sys.modules.get("torch"):
        _protect(importlib.import_module("torch"))  # which waits for another thread's import
    elif _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
