"""The results of the runs, as a table and as TSV."""

from __future__ import annotations

import contextlib
import csv
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from contestants import Outcome
from plan import LEVEL, MEAN_BOUND, ROWS, Metric, Row

Cell = tuple[str, str]  # workload, contestant
LABEL_WIDTH = 27
CELL_WIDTH = 10
ABSENT = "- "


@dataclass
class Results:
    contestants: list[str]
    outcomes: dict[Cell, list[Outcome]] = field(default_factory=dict)
    failures: dict[Cell, str] = field(default_factory=dict)

    def figures(self, workload: str, metric: Metric, contestant: str) -> list[float]:
        figures = map(metric.of, self.outcomes.get((workload, contestant), []))
        return [figure for figure in figures if figure is not None]

    def median(self, workload: str, metric: Metric, contestant: str) -> float:
        figures = self.figures(workload, metric, contestant)
        if not figures:
            raise KeyError((workload, contestant))
        return statistics.median(figures)

    def cut_short(self, cell: Cell) -> bool:
        return any(outcome.get("cut_short") for outcome in self.outcomes.get(cell, []))

    def rows(self) -> list[Row]:
        tried = {workload for workload, _ in (*self.outcomes, *self.failures)}
        return [row for row in ROWS if row.workload in tried]


def number(value: float) -> str:
    """About three significant digits."""
    size = abs(value)
    return f"{value:,.{0 if size >= 100 or size == 0 else 1 if size >= 10 else 2}f}"


def cell_text(results: Results, row: Row, contestant: str) -> str:
    cell = (row.workload, contestant)
    if cell in results.failures:
        return "failed "
    if not results.figures(row.workload, row.metric, contestant):
        return ABSENT
    mark = "*" if results.cut_short(cell) else " "
    return number(results.median(row.workload, row.metric, contestant)) + mark


def line(label: str, cells: list[str]) -> str:
    return " ".join([label.ljust(LABEL_WIDTH), *(c.rjust(CELL_WIDTH) for c in cells)]).rstrip()


def target_lines(results: Results, row: Row, verdicts: Counter[str]) -> Iterator[str]:
    used: list[Cell] = []

    def look_up(workload: str, metric: Metric, contestant: str) -> float:
        used.append((workload, contestant))
        return results.median(workload, metric, contestant)

    for target in row.targets:
        used.clear()
        try:
            label, figure = target.judge(look_up, row)
        except KeyError:
            verdicts["not measured"] += bool(target.relation)
            continue
        text = f"    {label} = {f'{figure:.3f}' if figure < 2 else number(figure)}"
        if any(map(results.cut_short, used)):
            text += "*"
        if target.relation:
            verdict = "met" if target.is_met(figure) else "MISSED"
            verdicts[verdict] += 1
            text = f"{text:<63} target {target.relation:>2} {target.bound:<6g}{verdict}"
        yield text


def mean_lines(results: Results, verdicts: Counter[str]) -> Iterator[str]:
    figures = []
    for row in results.rows():
        with contextlib.suppress(KeyError):
            if LEVEL in row.targets:
                figures.append(LEVEL.judge(results.median, row)[1])
    if len(figures) > 1:
        mean = statistics.geometric_mean(figures)
        verdict = "met" if mean <= MEAN_BOUND else "MISSED"
        verdicts[verdict] += 1
        text = f"preload / fastest peer, geometric mean of {len(figures)} = {mean:.3f}"
        yield f"{text:<63} target <= {MEAN_BOUND:<6g}{verdict}"


def table(results: Results) -> Iterator[str]:
    verdicts: Counter[str] = Counter()
    yield line("", [f"{name} " for name in results.contestants])
    for row in results.rows():
        cells = [cell_text(results, row, name) for name in results.contestants]
        if set(cells) != {ABSENT}:
            yield line(f"{row.workload:<15}{row.metric.unit}", cells)
        yield from target_lines(results, row, verdicts)
    yield from mean_lines(results, verdicts)
    yield ""
    if any(map(results.cut_short, results.outcomes)):
        yield "* not yet in a steady state when the warm-up ran out of time; see --warm-up"
    for (workload, contestant), reason in results.failures.items():
        yield f"failed: {workload} on {contestant}: {reason}"
    yield (
        f"targets: {verdicts['met']} met, {verdicts['MISSED']} missed, "
        f"{verdicts['not measured']} not measured"
    )


def write_tsv(results: Results, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(
            ["workload", "unit", "contestant", "median", "least", "most", "rounds", "steady"]
        )
        for row in results.rows():
            for name in results.contestants:
                if figures := results.figures(row.workload, row.metric, name):
                    summary = (statistics.median(figures), min(figures), max(figures))
                    steady = "no" if results.cut_short((row.workload, name)) else "yes"
                    writer.writerow(
                        [row.workload, row.metric.unit, name]
                        + [f"{figure:.6g}" for figure in summary]
                        + [str(len(figures)), steady]
                    )
