#!/usr/bin/env python3
"""Draw the benchmark's TSV as one SVG chart: a panel of bars for each workload."""

from __future__ import annotations

import argparse
import csv
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from report import number

PANELS = {
    "pair": "pair: allocate and free 64 B",
    "churn-10k": "churn: 10,000 live blocks",
    "churn-100k": "churn: 100,000 live blocks",
    "handoff": "handoff: another thread frees",
    "staging": "staging: 64 KiB to 64 MiB",
    "server": "server: threads come and go",
}
OURS, PINNED_PEER, UNPINNED_PEER = "#1f6fc4", "#d9730d", "#a3a9b1"
LEGEND = {OURS: "pinalloc (pinned)", PINNED_PEER: "libgomp (pinned)", UNPINNED_PEER: "not pinned"}
CONTESTANTS = {
    "pin": ("pin_alloc", OURS),
    "preload": ("our malloc", OURS),
    "omp": ("our omp_alloc", OURS),
    "libgomp": ("libgomp", PINNED_PEER),
    "glibc": ("glibc", UNPINNED_PEER),
    "mimalloc": ("mimalloc", UNPINNED_PEER),
    "jemalloc": ("jemalloc", UNPINNED_PEER),
    "tcmalloc": ("tcmalloc", UNPINNED_PEER),
}
COLUMNS = 3
MARGIN, HEADER, FOOTER = 16, 62, 22
PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH, BAR_PITCH = 296, 92, 136, 18
# A bar this many times the panel's median is broken off, or it would flatten the rest.
OFF_SCALE = 4


@dataclass(frozen=True)
class Bar:
    contestant: str
    nanoseconds: float
    steady: bool


def read_panels(path: Path) -> dict[str, list[Bar]]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["unit"] == "ns"]
    bars = {
        (row["workload"], row["contestant"]): Bar(
            row["contestant"], float(row["median"]), row["steady"] == "yes"
        )
        for row in rows
    }
    panels = {
        title: [bars[workload, name] for name in CONTESTANTS if (workload, name) in bars]
        for workload, title in PANELS.items()
    }
    return {title: found for title, found in panels.items() if found}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="12" fill="{colour}"/>'


def draw_panel(left: int, top: int, title: str, bars: list[Bar]) -> Iterator[str]:
    times = [bar.nanoseconds for bar in bars]
    longest = max(time for time in times if time <= OFF_SCALE * statistics.median(times))
    full = longest if longest == max(times) else longest * 1.25
    start = left + NAME_WIDTH
    yield text(left, top, title, 'font-weight="bold"')
    for index, bar in enumerate(bars):
        name, colour = CONTESTANTS[bar.contestant]
        y = top + 10 + index * BAR_PITCH
        width = BAR_WIDTH * min(1, bar.nanoseconds / full)
        yield text(start - 6, y + 10, name, 'text-anchor="end"')
        yield box(start, y, width, colour)
        if bar.nanoseconds > longest:
            gap = f"M{start + BAR_WIDTH - 18} {y + 13}l6 -14h4l-6 14z"
            yield f'<path d="{gap}" fill="#fff"/>'
        yield text(start + width + 5, y + 10, number(bar.nanoseconds) + ("" if bar.steady else "*"))


def draw(panels: dict[str, list[Bar]]) -> Iterator[str]:
    panel_height = 36 + BAR_PITCH * max(map(len, panels.values()))
    width = 2 * MARGIN + COLUMNS * PANEL_WIDTH
    height = HEADER + -(-len(panels) // COLUMNS) * panel_height + FOOTER
    title = "Nanoseconds per operation; shorter is better"
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">'
    )
    yield f"<title>{title}</title>"
    yield f'<rect width="{width}" height="{height}" fill="#fff"/>'
    yield text(MARGIN, 28, title, 'font-size="15" font-weight="bold"')
    for index, (colour, meaning) in enumerate(LEGEND.items()):
        x = width - 410 + index * 145
        yield box(x, 17, 12, colour)
        yield text(x + 17, 27, meaning)
    for index, (name, bars) in enumerate(panels.items()):
        row, column = divmod(index, COLUMNS)
        left, top = MARGIN + column * PANEL_WIDTH, HEADER + row * panel_height
        yield from draw_panel(left, top, name, bars)
    note = "Each panel has its own linear scale. A broken bar is off that scale."
    if not all(bar.steady for bars in panels.values() for bar in bars):
        note += " * Not yet in a steady state."
    yield text(MARGIN, height - 14, note, 'fill="#59636e"')
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsv", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    try:
        panels = read_panels(options.tsv)
        if not panels:
            sys.exit(f"{options.tsv} has none of the workloads {', '.join(PANELS)}")
        options.svg.write_text("\n".join(draw(panels)) + "\n", encoding="utf-8")
    except OSError as error:
        sys.exit(str(error))
    except (KeyError, TypeError, ValueError):
        sys.exit(f"{options.tsv} is not the benchmark's TSV")


if __name__ == "__main__":
    main()
