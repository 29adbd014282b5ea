"""plant.py FOLDER PATTERN - plant faults one at a time in FOLDER, a copy of the source.

It fails unless each is caught.  A check counts only if it passes without the fault, and a fault
that does not compile is an error of this script."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from faults import ANALYSIS, SCHEDULER, Fault, all_faults

SECONDS_OF_SEEDS = 120
SCHEDULER_PROGRAM = "testsuite/scheduler/scheduler"


class Copy:
    def __init__(self, folder: Path):
        self.folder = folder
        self.must_run("./configure", "--enable-debug", "--disable-static", "CFLAGS=-O1 -g")

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )

    def must_run(self, *command: str) -> None:
        if (result := self.run(*command)).returncode != 0:
            sys.exit(f"{result.stdout}\n{' '.join(command)} failed")

    def make(self, *targets: str) -> None:
        self.must_run("make", f"-j{os.cpu_count()}", *targets)

    def analyse(self, files: list[str]) -> str | None:
        result = self.run("bash", "testsuite/locks/analyse.sh", *files)
        finding = re.search(r"error: (.*) \[-Werror,-Wthread-safety", result.stdout)
        if result.returncode != 0 and not finding:
            sys.exit(result.stdout)
        return finding[1] if finding else None

    def search_seeds(self) -> str | None:
        self.make(SCHEDULER_PROGRAM)
        result = self.run(SCHEDULER_PROGRAM, "1", str(SECONDS_OF_SEEDS))
        if result.returncode == 0:
            return None
        finding = re.search(r"(?:(.*)\n)?(.*)\n.*(seed \d+) failed", result.stdout)
        if not finding:
            sys.exit(result.stdout)
        return f"{finding[3]}: {finding[1] or finding[2]}"

    def run_test(self, test: str) -> str | None:
        self.make("check", "TESTS=", f"check_PROGRAMS={test}")
        result = self.run("make", "check", f"TESTS={test}", f"check_PROGRAMS={test}", "VERBOSE=1")
        finding = re.search(r":[EF]:[^:]*:(\w+)", result.stdout)
        if result.returncode != 0 and not finding:
            sys.exit(result.stdout)
        return finding[1] if finding else None

    def ask(self, judge: str, files: list[str]) -> str | None:
        """What the judge finds wrong."""
        if judge == ANALYSIS:
            return self.analyse(files)
        return self.search_seeds() if judge == SCHEDULER else self.run_test(judge)

    def write(self, files: dict[str, str]) -> None:
        for file, text in files.items():
            (self.folder / file).write_text(text)

    def catch(self, fault: Fault) -> str | None:
        originals = {file: (self.folder / file).read_text() for file in fault.files}
        self.write(fault.files)
        try:
            for judge in fault.judges:
                if finding := self.ask(judge, list(fault.files)):
                    return f"{judge}: {finding}"
            return None
        finally:
            self.write(originals)


def main() -> int:
    folder, pattern = Path(sys.argv[1]), sys.argv[2]
    faults = [fault for fault in all_faults(folder) if re.search(pattern, fault.name)]
    if not faults:
        sys.exit(f"no fault's name matches {pattern}")
    copy = Copy(folder)
    for judge in sorted({judge for fault in faults for judge in fault.judges}):
        if finding := copy.ask(judge, []):
            sys.exit(f"{judge} fails with no fault planted: {finding}")

    missed = 0
    for fault in faults:
        start = time.monotonic()
        finding = copy.catch(fault)
        verdict = f"caught by {finding}" if finding else "MISSED"
        print(f"{fault.name}\n\t{time.monotonic() - start:.0f} s, {verdict}", flush=True)
        missed += not finding
    print(f"{len(faults) - missed} of {len(faults)} faults were caught")
    return missed > 0


if __name__ == "__main__":
    sys.exit(main())
