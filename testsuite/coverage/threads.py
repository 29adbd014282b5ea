"""Run the load until gcov has seen every line that a list demands, and fail if it never does."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path


@dataclass(frozen=True, order=True)
class Line:
    file: str
    number: int
    function: str
    text: str
    heads: tuple[str, ...]  # the lines under which it is indented


def read_source(source: Path, path: Path) -> dict[int, Line]:
    """Finds each line's function by the layout, as gcov names none that is always inlined."""
    file = str(path.relative_to(source))
    lines = {}
    function = ""
    heads: dict[int, str] = {}
    for number, text in enumerate(path.read_text().splitlines(), 1):
        if head := re.match(r"(?=\w).*?(\w+)\(", re.sub(r"__attribute__\(\(.*?\)\)", "", text)):
            function = head[1]
        depth = len(text) - len(text.lstrip("\t"))
        if not text:
            continue
        heads = {level: above for level, above in heads.items() if level < depth}
        lines[number] = Line(file, number, function, text.strip(), tuple(heads.values()))
        heads[depth] = text
    return lines


def count_lines(options: argparse.Namespace) -> dict[Line, int]:
    """How often each line that has code has run, in all runs so far."""
    gcov = [options.gcov, "--json-format", "--stdout", *options.objects]
    output = subprocess.run(gcov, capture_output=True, text=True, check=True).stdout
    source = options.source.resolve()
    sources: dict[Path, dict[int, Line]] = {}
    counts: dict[Line, int] = {}
    for report in map(json.loads, output.splitlines()):
        for file in report["files"]:
            path = Path(report["current_working_directory"], file["file"]).resolve()
            if source not in path.parents:
                continue
            if path not in sources:
                sources[path] = read_source(source, path)
            for entry in file["lines"]:
                line = sources[path][entry["line_number"]]
                counts[line] = counts.get(line, 0) + entry["count"]
    return counts


def select(lines: set[Line], entry: str) -> set[Line]:
    """The lines that FILES [FUNCTION...] [: CONDITION] names.  Each name must match something."""
    names, _, condition = (part.strip() for part in entry.partition(":"))
    files, *functions = names.split()
    chosen = set()
    for function in functions or ["*"]:
        found = {
            line
            for line in lines
            if fnmatch(line.file, files)
            and fnmatch(line.function, function)
            and (not condition or any(condition in head for head in line.heads))
        }
        if not found:
            raise ValueError(f"no code matches {function} in '{entry}'")
        chosen |= found
    return chosen


def read_list(path: Path, lines: set[Line]) -> tuple[set[Line], set[Line]]:
    """The lines that must run, and those that are exempt."""
    demanded: set[Line] = set()
    exempt: set[Line] = set()
    has_reason = False
    for text in path.read_text().splitlines():
        verb, _, entry = text.partition(" ")
        if verb == "demand":
            demanded |= select(lines, entry)
        elif verb == "exempt" and has_reason:
            exempt |= select(demanded, entry)
        elif verb in ("#", ""):
            has_reason = verb == "#"
        else:
            raise ValueError(f"'{text}' is no demand, and no exemption under a reason")
    if not demanded - exempt:
        raise ValueError("it demands nothing")
    return demanded - exempt, exempt


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gcov", default="gcov")
    parser.add_argument("--most-runs", type=int, required=True)
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--list", type=Path, required=True)
    parser.add_argument("load", type=Path)
    parser.add_argument("objects", type=Path, nargs="+")
    options = parser.parse_args()

    for path in options.objects:
        path.with_suffix(".gcda").unlink(missing_ok=True)
    try:
        demanded, exempt = read_list(options.list, set(count_lines(options)))
    except ValueError as error:
        sys.exit(f"{options.list}: {error}")

    missed = sorted(demanded)
    for run in range(1, options.most_runs + 1):
        environment = {**os.environ, "PIN_STRESS_SEED": str(run)}
        if subprocess.run([options.load], env=environment, check=False).returncode != 0:
            sys.exit("The load failed.")
        counts = count_lines(options)
        missed = sorted(line for line in demanded if counts[line] <= 0)
        print(f"After run {run}, {len(missed)} of {len(demanded)} lines have not run.", flush=True)
        if not missed:
            print(f"{len(exempt)} more are exempt.")
            return 0
    for line in missed:
        print(f"src/{line.file}:{line.number}: {line.function}: {line.text}")
    print(f"Make the load reach these lines, or give a reason in {options.list}.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
