"""Run each workload once on each of our heaps, and check its blocks or its output.

Run from the build folder, usually by `make check-workloads`.
"""

from __future__ import annotations

import importlib.util
import os
import re
import resource
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

from contestants import Contestant, RunFailed, Setup, command, known_contestants, takes_part
from plan import WORKLOADS, Workload

SETUP = Setup(Path.cwd(), seconds=0.2, warm_up=0.5, is_stamped=True)
HANG_SECONDS = 300
ENOUGH_FOR_ALL = 4 << 30  # bytes, locked
CAP_IPC_LOCK = 14
GAVE_UP = 1  # a worker's status when it is refused memory; a lost stamp aborts it


class Skipped(Exception):
    """This machine lacks what the message says."""


def run(words: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="backslashreplace",
            timeout=HANG_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise RunFailed(f"{shlex.join(words)} did not end") from None


def require_success(done: subprocess.CompletedProcess[str]) -> None:
    # The loader carries on without a library that it cannot find.
    if done.returncode != 0 or "cannot be preloaded" in done.stderr:
        raise RunFailed(f"status {done.returncode} from {shlex.join(done.args)}\n{done.stderr}")


def proc_field(file: str, name: str) -> str:
    match = re.search(rf"^{name}:\s*(\w+)", Path("/proc", file).read_text(), re.MULTILINE)
    return match[1] if match else "0"


def lockable_bytes() -> int:
    available = int(proc_field("meminfo", "MemAvailable")) << 10
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    is_privileged = int(proc_field("self/status", "CapEff"), 16) >> CAP_IPC_LOCK & 1
    return available if is_privileged or limit == resource.RLIM_INFINITY else min(available, limit)


def check_stamps(contestant: Contestant, workload: Workload) -> None:
    if contestant.worker == "torch":
        raise Skipped("`make check-torch` checks the data of tensors")
    if contestant.worker == "python" and not importlib.util.find_spec(contestant.heap):
        raise Skipped("the Python package is not installed")
    try:
        words = command(contestant, workload, SETUP)
    except RunFailed as not_built:
        raise Skipped(not_built) from None
    done = run(words)
    if done.returncode == GAVE_UP and (lockable := lockable_bytes()) < ENOUGH_FOR_ALL:
        raise Skipped(f"only {lockable >> 20} MiB can be locked: {done.stderr.strip()}")
    require_success(done)
    if not re.search(r"^stamping_threads [1-9]", done.stdout, re.MULTILINE):
        raise RunFailed(f"{shlex.join(words)} stamped no block")


def compare_with_glibc(contestant: Contestant, workload: Workload) -> None:
    if workload.missing:
        raise Skipped(f"{workload.missing} is not installed")
    program = [word.format(bench=SETUP.build / "bench") for word in workload.program]
    start = ["env", "PINALLOC_PLUGINS=none", *workload.environment]
    outputs = []
    for preload in ("", " ".join(contestant.preload)):
        done = run([*start, f"LD_PRELOAD={preload}", *program, *workload.show_result])
        require_success(done)
        outputs.append(done.stdout)
    if outputs[0] != outputs[1]:
        raise RunFailed(f"the output of {shlex.join(done.args)} is not that with glibc's malloc")


def check_the_stamps_themselves() -> None:
    for heap, place in (("repeat", "start"), ("overlap", "end")):
        done = run([str(SETUP.build / "bench" / "stamped-faulty"), heap, "churn-10k", "0.01"])
        if done.returncode >= 0 or f"lost the stamp at its {place}" not in done.stderr:
            sys.exit(f"The stamps did not notice the faulty heap '{heap}'.\n{done.stderr}")


def judge(contestant: Contestant, workload: Workload) -> tuple[str, str]:
    try:
        (compare_with_glibc if workload.program else check_stamps)(contestant, workload)
    except Skipped as reason:
        return "skipped", f": {reason}"
    except RunFailed as failure:
        return "FAILED", f": {failure}"
    return "passed", ""


def main() -> int:
    # The faulty heaps abort on purpose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for name in [name for name in os.environ if name.startswith("PINALLOC_")]:
        del os.environ[name]
    os.environ["SEGMENT_MIB"] = "1024"
    check_the_stamps_themselves()
    ours = [contestant for contestant in known_contestants(SETUP.build) if contestant.is_ours]
    verdicts: Counter[str] = Counter()
    for workload in WORKLOADS:
        entrants = [contestant for contestant in ours if takes_part(contestant, workload)]
        if not entrants:
            sys.exit(f"None of our heaps runs the workload '{workload.name}'.")
        for contestant in entrants:
            verdict, detail = judge(contestant, workload)
            verdicts[verdict] += 1
            print(f"{verdict}: {workload.name} on {contestant.name}{detail}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return 1 if verdicts["FAILED"] or not verdicts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
