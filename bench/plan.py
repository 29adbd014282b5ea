"""What the benchmark runs, the rows of its table, and the targets that they are held to."""

from __future__ import annotations

import importlib.util
import operator
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
FAST_MALLOCS = ("mimalloc", "jemalloc", "tcmalloc")


@dataclass(frozen=True)
class Workload:
    name: str
    workers: tuple[str, ...] = ("pin", "omp", "malloc")
    pinned_only: bool = False
    must_pin: bool = True  # of a contestant that claims to
    based_on: str = ""  # the worker's name for it, where that differs
    heap: str = ""  # a heap other than the worker's usual one
    program: tuple[str, ...] = ()  # timed whole, in place of a worker
    show_result: tuple[str, ...] = ()  # arguments that make a silent program print its result
    environment: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # Python modules
    time_factor: int = 1  # for a loop in which one rare step can take the whole usual time

    @property
    def runs(self) -> str:
        return self.based_on or self.name

    @property
    def missing(self) -> str:
        """The name of a program or module that it needs and this machine lacks, if any."""
        if self.program and "{bench}" not in self.program[0] and not shutil.which(self.program[0]):
            return self.program[0]
        return next((name for name in self.needs if not importlib.util.find_spec(name)), "")


def whole(name: str, *program: str) -> Workload:
    """A program whose memory is compared with what it takes under glibc."""
    return Workload(name, ("malloc", "on-use"), program=program)


def arrays(kind: str) -> Workload:
    script = whole(f"numpy-{kind}", sys.executable, str(PROGRAMS / "arrays.py"), kind)
    return replace(script, needs=("numpy",), environment=("OPENBLAS_NUM_THREADS=1",))


# Patterns of large blocks, with the most that pinned over live may be; and jobs that must scale.
PATTERNS = {"staging": 1.3, "pair": 1.3, "batches": 1.6, "phases": 1.3, "sawtooth": 1.3}
JOBS = ("ranges", "holds", "regions", "allocators", "aligned", "pieces")
TEAMS = ("dealt", "relay", "crates", "server")
TORCH_JOBS = ("weights", "batches", "copy", "again", "empty", "empty-4m")

FOOTPRINTS = [
    whole("xz", "xz", "-9", "-T1", "-c", "{bench}/inputs/text"),
    whole("zstd", "zstd", "-17", "--long=30", "-T1", "-c", "{bench}/inputs/text"),
    whole("git", "git", "--git-dir={bench}/inputs/git", "log", "--patch", "--find-copies"),
    arrays("dense"),
    arrays("sparse"),
    whole("compiler", "clang++", "-O1", "-S", "-o", "-", str(PROGRAMS / "maps.cc")),
    replace(
        whole("mpi", "mpirun", "-n", "2", "--oversubscribe", "{bench}/inputs/exchange"),
        environment=("OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"),
    ),
]

WORKLOADS = [
    Workload("pair"),
    Workload("pair-unpinned", ("omp",), based_on="pair", heap="unpinned", must_pin=False),
    Workload(
        "pair-refused",
        ("malloc",),
        based_on="pair",
        environment=("PINALLOC_MAX=0",),
        must_pin=False,
    ),
    Workload("burst"),
    Workload("churn-10k"),
    Workload("churn-100k"),
    # libgomp would need many minutes to warm up.
    Workload("churn-1m", ("pin", "malloc")),
    Workload("handoff"),
    Workload("staging", time_factor=5),
    Workload("staging-new", time_factor=5),
    Workload("staging-held", ("pin",), based_on="staging", heap="held", time_factor=5),
    Workload("dealt"),
    Workload("relay"),
    Workload("spread"),
    Workload("crates"),
    Workload("server"),
    Workload("crowd"),
    Workload("crowd-2"),
    Workload("cold", pinned_only=True),
    Workload("cold-129m", pinned_only=True),
    *(Workload(f"segment-{name}", ("segment",), based_on=name) for name in ("whole", "open")),
    Workload("state", ("pin",)),
    *(Workload(f"big-{name}", ("counted",), based_on=name) for name in PATTERNS),
    *(Workload(f"x10-{name}", ("counted",), based_on=name) for name in JOBS),
    Workload("empty", ("python",)),
    *(Workload(f"torch-{name}", ("torch",)) for name in TORCH_JOBS),
    Workload("maps", ("malloc",), program=("{bench}/programs/maps",)),
    Workload("workers", ("malloc",), program=("{bench}/programs/workers",)),
    *FOOTPRINTS,
    Workload("true", ("malloc",), program=("/bin/true",)),
    Workload(
        "sqlite",
        ("malloc",),
        program=("sqlite3", "-bail", "-init", str(PROGRAMS / "tables.sql"), ":memory:", ".quit"),
    ),
    Workload(
        "python",
        ("malloc",),
        program=(sys.executable, "-S", str(PROGRAMS / "objects.py")),
        show_result=("--print",),
        environment=("PYTHONMALLOC=malloc", "PYTHONHASHSEED=0"),
    ),
]


@dataclass(frozen=True)
class Metric:
    """One figure from a run: a value over a constant, or over another value."""

    unit: str
    value: str
    per: str = ""
    scale: float = 1
    needs: str = ""  # only for runs in which this value is not zero

    def of(self, outcome: Mapping[str, float]) -> float | None:
        if self.value not in outcome or (self.needs and not outcome.get(self.needs)):
            return None
        return outcome[self.value] * self.scale / (outcome[self.per] if self.per else 1)


NS = Metric("ns", "nanoseconds")
MS = Metric("ms", "nanoseconds", scale=1e-6)
PINNED = Metric("pinned/live", "locked", per="live", needs="locked")
METADATA = Metric("metadata %", "metadata", per="pinned", scale=100, needs="pinned")
CALLS = Metric("calls/1000", "calls", scale=1000, needs="pinned")
SETTLED = Metric("pinned/live", "pinned", per="live")
EVER = Metric("ever/live", "ever", per="live")
GROWTH = Metric("times", "many", per="few")
LOCKED_KIB = Metric("KiB locked", "locked", scale=2**-10)
LOCKED_MIB = Metric("MiB locked", "locked", scale=2**-20)
OVER_NEED = Metric("pinned/live", "pinned", per="needed")
PINNED_MIB = Metric("MiB pinned", "pinned", scale=2**-20)
STEP_CALLS = Metric("calls", "calls")
RESIDENT = Metric("MiB peak", "resident", scale=2**-20)
FAULTS = Metric("k faults", "faults", scale=1e-3)

# The median for a workload, a metric and a contestant.  Raises KeyError if there is none.
Lookup = Callable[[str, Metric, str], float]
# Gives a label and a figure for a row.
Judge = Callable[[Lookup, "Row"], tuple[str, float]]

RELATIONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    judge: Judge
    relation: str = ""  # empty for a comparison that has no target
    bound: float = 0

    def is_met(self, figure: float) -> bool:
        return bool(RELATIONS[self.relation](figure, self.bound))


@dataclass(frozen=True)
class Row:
    workload: str
    metric: Metric
    targets: tuple[Target, ...] = ()


def own(name: str, relation: str, bound: float) -> Target:
    return Target(lambda get, row: (name, get(row.workload, row.metric, name)), relation, bound)


def ratio(top: str, bottom: str) -> Judge:
    def judge(get: Lookup, row: Row) -> tuple[str, float]:
        figure = get(row.workload, row.metric, top) / get(row.workload, row.metric, bottom)
        return f"{top} / {bottom}", figure

    return judge


def beats_libgomp(name: str, times: float) -> Target:
    return Target(ratio("libgomp", name), ">=", times)


def adds(name: str, base: str, relation: str, bound: float) -> Target:
    def judge(get: Lookup, row: Row) -> tuple[str, float]:
        figure = get(row.workload, row.metric, name) - get(row.workload, row.metric, base)
        return f"{name} - {base}", figure

    return Target(judge, relation, bound)


def fastest_malloc(get: Lookup, row: Row) -> str:
    times = {}
    for name in FAST_MALLOCS:
        try:
            times[name] = get(row.workload, row.metric, name)
        except KeyError:
            continue
    if not times:
        raise KeyError("no peer ran")
    return min(times, key=times.__getitem__)


def beside_fastest(get: Lookup, row: Row) -> tuple[str, float]:
    return ratio("preload", fastest_malloc(get, row))(get, row)


def growth_beside_fastest(get: Lookup, row: Row) -> tuple[str, float]:
    peer = fastest_malloc(get, row)
    ours, theirs = (
        get(row.workload, NS, name) / get("churn-100k", NS, name) for name in ("preload", peer)
    )
    return f"growth from 100k: preload {ours:.2f} / {peer} {theirs:.2f}", ours / theirs


def over_glibcs_share(name: str) -> Target:
    def judge(get: Lookup, row: Row) -> tuple[str, float]:
        ours, theirs = (get(row.workload, row.metric, one) for one in (name, "glibc"))
        return f"{name} - 1.25 glibc", ours - 1.25 * theirs

    return Target(judge, "<=", 16)


def footprint_rows(name: str) -> list[Row]:
    ours = ("preload", "on-use")
    times = tuple(Target(ratio(one, "glibc"), "<=", 1.05) for one in ours)
    return [
        Row(name, MS, (*times, LEVEL) if name == "compiler" else times),
        Row(name, RESIDENT, tuple(map(over_glibcs_share, ours))),
        Row(name, FAULTS),
    ]


LEVEL = Target(beside_fastest, "<=", 1.05)
ALIKE = Target(ratio("pin", "preload"), "<=", 1.15)
AHEAD = beats_libgomp("pin", 1)
DROP_IN = Target(ratio("omp", "pin"), "<=", 1.3)
BESIDE_TORCH = (Target(ratio("adapter", "torch"), "<=", 1),)
COMPACT = (own("pin", "<=", 1.30),)
LEAN = (own("pin", "<", 3), own("preload", "<", 3))
MEAN_BOUND = 0.75  # on the geometric mean of the figures that LEVEL judges

ROWS = [
    Row("pair", NS, (beats_libgomp("pin", 6), beats_libgomp("omp", 4), DROP_IN, LEVEL, ALIKE)),
    Row("pair-unpinned", NS, (adds("omp", "libgomp", "<=", 3),)),
    Row("pair-refused", NS, (Target(ratio("preload", "glibc")),)),
    Row("burst", NS, (AHEAD, LEVEL, ALIKE)),
    Row("churn-10k", NS, (beats_libgomp("pin", 100), beats_libgomp("omp", 80), LEVEL, ALIKE)),
    Row("churn-10k", PINNED),
    Row("churn-10k", METADATA, LEAN),
    Row("churn-100k", NS, (AHEAD, LEVEL, ALIKE)),
    Row("churn-100k", PINNED, COMPACT),
    Row("churn-100k", METADATA, LEAN),
    Row("churn-1m", NS, (LEVEL, ALIKE, Target(growth_beside_fastest, "<=", 1))),
    Row("churn-1m", PINNED),
    Row("churn-1m", METADATA, LEAN),
    Row("handoff", NS, (beats_libgomp("pin", 8), LEVEL, ALIKE)),
    Row("staging", NS, (AHEAD, LEVEL, ALIKE)),
    Row("staging", PINNED, COMPACT),
    Row("staging", METADATA, LEAN),
    Row("staging", CALLS),
    Row("staging-new", NS, (AHEAD, LEVEL, ALIKE)),
    Row("staging-new", CALLS),
    Row("staging-held", NS),
    Row("staging-held", PINNED),
    Row("dealt", NS, (AHEAD, LEVEL, ALIKE)),
    Row("relay", NS, (AHEAD, LEVEL, ALIKE)),
    # The bounds beside mimalloc stand for snmalloc, which has no package.
    Row("spread", NS, (AHEAD, LEVEL, ALIKE, Target(ratio("preload", "mimalloc"), "<=", 0.85))),
    Row("crates", NS, (AHEAD, LEVEL, ALIKE, Target(ratio("preload", "mimalloc"), "<=", 0.6))),
    Row("server", NS, (AHEAD, LEVEL, ALIKE)),
    Row("crowd", NS, (AHEAD, LEVEL, ALIKE)),
    Row("crowd-2", NS, (AHEAD, LEVEL, ALIKE)),
    *(Row(name, metric) for name in TEAMS for metric in (PINNED, METADATA)),
    Row(
        "cold",
        MS,
        (
            beats_libgomp("pin", 2),
            Target(ratio("pin", "bare"), "<=", 1.1),
        ),
    ),
    Row("cold-129m", LOCKED_MIB, (own("pin", "<=", 132),)),
    Row("segment-whole", MS, (Target(ratio("segment", "by-hand"), "<=", 1.1),)),
    Row("segment-open", MS, (own("segment", "<", 5),)),
    Row("state", NS, (own("pin", "<", 10),)),
    Row("empty", NS, (Target(ratio("package", "numpy"), "<=", 3),)),
    *(
        Row(f"big-{name}", metric, (own("counted", "<=", bound),))
        for name, most in PATTERNS.items()
        for metric, bound in ((CALLS, 1), (SETTLED, most), (EVER, 6))
    ),
    *(
        Row(f"x10-{name}", GROWTH, (own("counted", "<=", 12 if name == "pieces" else 20),))
        for name in JOBS
    ),
    Row("torch-weights", PINNED_MIB),
    Row("torch-weights", OVER_NEED, (own("adapter", "<=", 1.02),)),
    Row("torch-batches", PINNED_MIB),
    Row("torch-batches", OVER_NEED, (own("adapter", "<=", 1.25),)),
    *(Row(name, STEP_CALLS, BESIDE_TORCH) for name in ("torch-copy", "torch-again")),
    *(Row(name, NS, BESIDE_TORCH) for name in ("torch-empty", "torch-empty-4m")),
    Row("true", MS, (adds("preload", "glibc", "<", 1),)),
    Row("true", LOCKED_KIB, (own("preload", "<", 256),)),
    *(Row(name, MS, (LEVEL,)) for name in ("maps", "workers", "sqlite", "python")),
    *(row for workload in FOOTPRINTS for row in footprint_rows(workload.name)),
]
