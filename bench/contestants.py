"""The allocators that are compared, and how to run one of them once."""

from __future__ import annotations

import os
import subprocess
import sys
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from plan import PROGRAMS, Workload

Outcome = dict[str, float]


class RunFailed(Exception):
    """A run gave no figures, for the reason in the message."""


@dataclass(frozen=True)
class Contestant:
    name: str
    worker: str  # "pin", "omp", "malloc", "on-use", "counted", "segment", "python" or "torch"
    pins: bool
    preload: tuple[str, ...] = ()
    heap: str = ""  # a heap other than the worker's usual one
    only: str = "*"  # the workloads that it can run
    is_ours: bool = False


@dataclass(frozen=True)
class Setup:
    build: Path
    seconds: float
    warm_up: float
    wrapper: tuple[str, ...] = ()
    is_stamped: bool = False  # run the workers that check their blocks


DEFAULT_HEAPS = {"pin": "pin", "omp": "pinned", "malloc": "malloc", "counted": "pin"}
HINTS = {
    "libgomp": "; set LIBGOMP_DIR to the folder of libgomp 16",
    "mimalloc": "; set PEERS_DIR to the folder of mimalloc 3",
}


def chosen_libgomp() -> tuple[str, ...]:
    """Preloading the file replaces the system's libgomp, and needs no libgomp.so.1 link."""
    folder = os.environ.get("LIBGOMP_DIR")
    if not folder:
        return ()
    found = sorted(Path(folder).resolve().glob("libgomp.so*"))
    if not found:
        raise ValueError(f"LIBGOMP_DIR is {folder}, which has no libgomp.so")
    return (str(found[-1]),)


def peer(soname: str) -> tuple[str, ...]:
    """The one in PEERS_DIR, or else wherever the loader finds it."""
    path = Path(os.environ.get("PEERS_DIR") or "/nonexistent").resolve() / soname
    return (str(path) if path.exists() else soname,)


def known_contestants(build: Path) -> list[Contestant]:
    ours = build / ".libs"
    shim = str(build / "bench" / ".libs" / "mimalloc.so")
    libgomp = chosen_libgomp()
    return [
        Contestant("pin", "pin", True, is_ours=True),
        Contestant("libgomp", "omp", True, libgomp),
        Contestant("omp", "omp", True, (str(ours / "libpinalloc-omp.so"), *libgomp), is_ours=True),
        Contestant("glibc", "malloc", False),
        Contestant("mimalloc", "malloc", False, (*peer("libmimalloc.so.3"), shim)),
        Contestant("jemalloc", "malloc", False, peer("libjemalloc.so.2")),
        Contestant("tcmalloc", "malloc", False, peer("libtcmalloc_minimal.so.4")),
        Contestant(
            "preload", "malloc", True, (str(ours / "libpinalloc-preload.so"),), is_ours=True
        ),
        Contestant("on-use", "on-use", False, (str(ours / "libpinalloc-on-use.so"),), is_ours=True),
        Contestant("counted", "counted", False, is_ours=True),
        Contestant("pow2", "counted", False, heap="pow2", only="big-*"),
        Contestant("bare", "malloc", True, heap="bare", only="cold*"),
        Contestant("segment", "segment", True, heap="segment", is_ours=True),
        Contestant("by-hand", "segment", True, heap="bare", only="segment-whole"),
        Contestant("package", "python", True, heap="pinalloc", is_ours=True),
        Contestant("numpy", "python", False, heap="numpy"),
        Contestant("adapter", "torch", False, heap="pinalloc", is_ours=True),
        Contestant("torch", "torch", False, heap="torch"),
    ]


def takes_part(contestant: Contestant, workload: Workload) -> bool:
    if not fnmatch(workload.name, contestant.only):
        return False
    return contestant.worker in workload.workers and (contestant.pins or not workload.pinned_only)


def torch_command(contestant: Contestant, workload: Workload, setup: Setup) -> list[str]:
    python, fakes = os.environ.get("TORCH_PYTHON"), setup.build / "testsuite/fakes/.libs"
    if not python:
        raise RunFailed("TORCH_PYTHON names no Python with PyTorch for CUDA 12")
    settings = [
        "PINALLOC_PLUGINS=cuda",
        f"LD_LIBRARY_PATH={fakes}",
        f"LD_PRELOAD={fakes}/cudart.so",
    ]
    script = [str(PROGRAMS / "tensors.py"), contestant.heap, workload.name, str(setup.seconds)]
    return [*setup.wrapper, "env", *settings, python, "-B", *script]


def command(contestant: Contestant, workload: Workload, setup: Setup) -> list[str]:
    """The whole command line, environment included, so that it can be shown and reused."""
    if contestant.worker == "torch":
        return torch_command(contestant, workload, setup)
    tools = setup.build / "bench"
    preload = " ".join(contestant.preload)
    # Only mlock can be judged from the kernel's side, so no device takes part.
    start = [*setup.wrapper, "env", "PINALLOC_PLUGINS=none", *workload.environment]
    if contestant.worker == "python":
        script = str(PROGRAMS / ("stamped-empty.py" if setup.is_stamped else "empty.py"))
        return [*start, sys.executable, "-B", script, contestant.heap, str(setup.seconds)]
    if workload.program:
        launch = [str(tools / "launcher"), str(setup.seconds), preload]
        return [*start, *launch, *(word.format(bench=tools) for word in workload.program)]
    worker = tools / f"{'stamped' if setup.is_stamped else 'worker'}-{contestant.worker}"
    if not worker.exists():
        raise RunFailed(f"bench/{worker.name} has not been built")
    heap = workload.heap or contestant.heap or DEFAULT_HEAPS[contestant.worker]
    limits = [f"{setup.seconds * workload.time_factor:g}", str(setup.warm_up)]
    return [*start, f"LD_PRELOAD={preload}", str(worker), heap, workload.runs, *limits]


def run_once(contestant: Contestant, workload: Workload, setup: Setup) -> Outcome:
    done = subprocess.run(
        command(contestant, workload, setup),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if setup.wrapper else subprocess.PIPE,
        text=True,
        errors="replace",
        check=False,
    )
    messages = (done.stderr or "").strip().splitlines()
    # The loader carries on without a library that it cannot find.
    if any("cannot be preloaded" in message for message in messages):
        raise RunFailed(f"{Path(contestant.preload[0]).name} was not found")
    if done.returncode != 0:
        raise RunFailed(messages[-1] if messages else f"ended with status {done.returncode}")
    outcome = {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}
    if contestant.pins and workload.must_pin:
        downgrades = [message for message in messages if message.startswith("pinalloc: ")]
        if downgrades or outcome.get("locked", 0) < outcome.get("live", 0):
            raise RunFailed(downgrades[0] if downgrades else "its blocks were not locked")
    return outcome


def why_unusable(contestant: Contestant, setup: Setup) -> str | None:
    """A tiny run shows that the contestant is there, and that it pins if it claims to."""
    try:
        probe = Workload("cold-129m" if contestant.heap == "bare" else "pair")
        if contestant.worker == "on-use":
            probe = Workload("true", program=("/bin/true",))
        if contestant.worker == "segment":
            probe = Workload("whole", environment=("SEGMENT_MIB=16",))
        if contestant.worker == "torch":
            probe = Workload("torch-empty")
        run_once(contestant, probe, replace(setup, seconds=0.001, wrapper=()))
    except RunFailed as failure:
        return str(failure) + HINTS.get(contestant.name, "")
    return None
