"""Build _adapter.cpp for the PyTorch in use, keep it in a cache, and put it in place."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent
SOURCE = PACKAGE / "_adapter.cpp"
HEADER = PACKAGE / "include/pinalloc.h"
OLDEST = 208

# The methods that give a stream's handle: c10::Stream's own from 2.12, and CUDA's and HIP's.
_HANDLE_METHODS = (
    "_ZNK3c106Stream13native_handleEv",
    "_ZNK3c104cuda10CUDAStream6streamEv",
    "_ZNK3c103hip9HIPStream6streamEv",
)

_lock = threading.Lock()
_attached: ctypes.CDLL | None = None


def plugin_for(torch: Any) -> str | None:
    """Give the plugin that follows this PyTorch's streams, or None if it has no GPU support."""
    version = getattr(torch, "version", None)
    return next((name for name in ("hip", "cuda") if getattr(version, name, None)), None)


def _version_of(torch: Any) -> int:
    major, minor = map(int, re.findall(r"\d+", torch.__version__)[:2])
    return 100 * major + minor


def compiler_arguments(torch: Any, source: Path) -> list[str]:
    folder, version = Path(torch.__file__).parent, _version_of(torch)
    # Conda keeps PyTorch's headers and libraries with all its others.
    homes = dict.fromkeys([folder, Path(sys.prefix), Path(sys.base_prefix)])
    return [
        *("-shared", "-fPIC", "-O2", "-fvisibility=hidden", "-pthread"),
        f"-std=c++{20 if version >= 212 else 17}",
        f"-DPIN_TORCH_VERSION={version}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{HEADER.parent}",
        *(f"-I{home}/include" for home in homes),
        str(source),
        f"-L{folder}/lib",
        *("-lc10", "-ltorch_cpu", str(PACKAGE / "lib/libpinalloc.so.0")),
    ]


def _compile(arguments: list[str], output: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    try:
        result = subprocess.run(
            [*compiler, *arguments, "-o", str(output)],
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise RuntimeError(
            f"pinalloc needs a C++ compiler to build its adapter for PyTorch, and cannot run "
            f"{compiler[0]}: {error.strerror}; install g++, or name a compiler in CXX"
        ) from None
    if result.returncode != 0:
        errors = result.stderr[-4000:]
        raise RuntimeError(f"{compiler[0]} cannot build pinalloc's adapter for PyTorch:\n{errors}")


def _build_once(folder: Path, name: str, arguments: list[str]) -> Path:
    """Renaming makes it safe for many processes at once.  The lock only spares them the work."""
    library = folder / f"{name}.so"
    if library.exists():
        return library
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.lock").open("w") as lock:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.lockf(lock, fcntl.LOCK_EX)
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=folder) as work:
                _compile(arguments, Path(work, library.name))
                Path(work, library.name).replace(library)
    return library


def _find_cache() -> Path:
    try:
        return Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pinalloc"
        ).absolute()
    except RuntimeError as error:  # as for a user whom a container does not know
        raise FileNotFoundError(error) from None


def load(torch: Any) -> ctypes.CDLL:
    if _version_of(torch) < OLDEST:
        raise RuntimeError(f"pinalloc needs PyTorch 2.8 or later, and this is {torch.__version__}")
    arguments = compiler_arguments(torch, SOURCE)
    build = (arguments, torch.__version__, torch.version.git_version, os.uname().machine)
    key = hashlib.sha256(repr(build).encode() + SOURCE.read_bytes() + HEADER.read_bytes())
    name = f"torch-{key.hexdigest()[:24]}"
    try:
        return ctypes.CDLL(str(_build_once(_find_cache(), name, arguments)))
    except OSError:  # there is no cache, it cannot be written, or nothing in it may be run
        with tempfile.TemporaryDirectory() as work:
            return ctypes.CDLL(str(_build_once(Path(work), name, arguments)))


def _find_handle_method(torch: Any) -> Any:
    """A library's handle also finds the functions of the libraries that it needs."""
    libraries = ctypes.CDLL(torch._C.__file__)
    for name in _HANDLE_METHODS:
        if hasattr(libraries, name):
            return libraries[name]
    raise RuntimeError(f"pinalloc cannot find the streams of PyTorch {torch.__version__}")


def attach(torch: Any, plugin: str) -> ctypes.CDLL:
    """From then on, PyTorch's non_blocking copies hold pinalloc's blocks."""
    global _attached
    with _lock:
        if not _attached:
            library = load(torch)
            library.pinalloc_torch_attach.restype = ctypes.c_bool
            handle_of = _find_handle_method(torch)
            get_status = getattr(ctypes.CDLL(torch._C.__file__), f"{plugin}StreamIsCapturing", None)
            get_status = getattr(ctypes.CDLL(None), f"{plugin}StreamIsCapturing", get_status)
            if not library.pinalloc_torch_attach(plugin.encode(), handle_of, get_status):
                raise RuntimeError(f"PyTorch {torch.__version__} has no pinned allocator")
            _attached = library
        return _attached


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_child)
