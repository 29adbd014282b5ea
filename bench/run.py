#!/usr/bin/env python3
"""Compare pinalloc with its peers.  Run from the build folder, usually by `make bench`."""

from __future__ import annotations

import argparse
import fnmatch
import math
import os
import shlex
import sys
from pathlib import Path

from contestants import (
    Contestant,
    RunFailed,
    Setup,
    command,
    known_contestants,
    run_once,
    takes_part,
    why_unusable,
)
from plan import WORKLOADS, Workload
from report import Results, table, write_tsv


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    names = ", ".join(workload.name for workload in WORKLOADS)
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"workloads: {names}")
    add = parser.add_argument
    add("-w", "--workloads", default="*", metavar="LIST", help="names or patterns, with commas")
    add("-c", "--contestants", default="*", metavar="LIST", help="the table's columns, likewise")
    add("-r", "--rounds", type=int, default=5, help="runs behind each median (5)")
    add("-t", "--time", type=positive, default=0.15, help="timed seconds in each run (0.15)")
    add("--warm-up", type=positive, default=3, help="most seconds of warm-up in each run (3)")
    add("--malloc", action="append", default=[], metavar="NAME=FILE", help="add a contestant")
    add("--wrap", default="", metavar="COMMAND", help="start each run under, say, 'perf record'")
    add("--show", action="store_true", help="print the command of each run instead")
    add("--tsv", type=Path, metavar="FILE", help="also write the results there")
    add("--build", type=Path, default=Path(), metavar="DIR", help="the build folder (.)")
    return parser


def select(names: list[str], patterns: str) -> set[str]:
    chosen: set[str] = set()
    for pattern in patterns.split(","):
        matches = fnmatch.filter(names, pattern.strip())
        if not matches:
            raise ValueError(f"{pattern!r} is none of {', '.join(names)}")
        chosen.update(matches)
    return chosen


def choose_contestants(options: argparse.Namespace, build: Path) -> list[Contestant]:
    known = known_contestants(build)
    chosen = select([contestant.name for contestant in known], options.contestants)
    contestants = [contestant for contestant in known if contestant.name in chosen]
    for extra in options.malloc:
        name, _, library = extra.partition("=")
        if not name or not library or any(name == other.name for other in contestants):
            raise ValueError(f"--malloc needs a new NAME and a FILE, not {extra!r}")
        contestants.append(Contestant(name, "malloc", False, (library,)))
    return contestants


def usable(contestants: list[Contestant], setup: Setup) -> list[Contestant]:
    kept = []
    for contestant in contestants:
        if reason := why_unusable(contestant, setup):
            print(f"skipped: {contestant.name}: {reason}")
        else:
            kept.append(contestant)
    return kept


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def measure(
    workload: Workload, entrants: list[Contestant], rounds: int, setup: Setup, results: Results
) -> None:
    for turn in range(rounds):
        # Each round starts one further on, so that nobody always runs first.
        for place in range(len(entrants)):
            contestant = entrants[(turn + place) % len(entrants)]
            cell = (workload.name, contestant.name)
            if cell in results.failures:
                continue
            show_progress(f"{workload.name}: round {turn + 1} of {rounds}: {contestant.name}")
            try:
                outcome = run_once(contestant, workload, setup)
                results.outcomes.setdefault(cell, []).append(outcome)
            except RunFailed as failure:
                results.outcomes.pop(cell, None)
                results.failures[cell] = str(failure)
    show_progress("")


def run(options: argparse.Namespace) -> int:
    if options.rounds < 1:
        raise ValueError("--rounds must be at least 1")
    wrapper = tuple(shlex.split(options.wrap))
    setup = Setup(options.build.resolve(), options.time, options.warm_up, wrapper)
    chosen = select([workload.name for workload in WORKLOADS], options.workloads)
    workloads = [workload for workload in WORKLOADS if workload.name in chosen]
    wanted = choose_contestants(options, setup.build)
    contestants = usable([c for c in wanted if any(takes_part(c, w) for w in workloads)], setup)
    results = Results([contestant.name for contestant in contestants])
    for workload in workloads:
        entrants = [contestant for contestant in contestants if takes_part(contestant, workload)]
        if workload.missing:
            print(f"skipped: {workload.name}: {workload.missing} is not installed")
        elif options.show:
            for contestant in entrants:
                print(shlex.join(command(contestant, workload, setup)))
        else:
            measure(workload, entrants, options.rounds, setup, results)
    if options.show:
        return 0
    cpus = len(os.sched_getaffinity(0))
    print(f"medians of {options.rounds} runs of {options.time:g} s, on {cpus} CPUs\n")
    print("\n".join(table(results)))
    if options.tsv:
        write_tsv(results, options.tsv)
    return 0 if results.outcomes else 1


def main() -> int:
    parser = make_parser()
    try:
        return run(parser.parse_args())
    except (ValueError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
