"""The faults that plant.py plants, as changes to the source."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ANALYSIS = "analysis"
SCHEDULER = "scheduler"


@dataclass(frozen=True)
class Fault:
    name: str
    files: dict[str, str]  # their new text
    judges: tuple[str, ...]  # ANALYSIS, SCHEDULER or a test; the first to catch it settles it


def edited(source: Path, *edits: tuple[str, str, str]) -> dict[str, str]:
    """Each edit is a file, a text that stands in it exactly once, and the text to replace that."""
    files: dict[str, str] = {}
    for file, old, new in edits:
        text = files.get(file) or (source / file).read_text()
        if text.count(old) != 1:
            raise ValueError(f"{file} has {old!r} {text.count(old)} times, not once")
        files[file] = text.replace(old, new)
    return files


# One place where a lock is taken

GUARD = re.compile(r"\t+PIN_(?:MUTEX_)?GUARD\((.*)\);")
LOCK = re.compile(r"\t+pin_(?:mutex_)?lock\((.*)\);")
UNLOCK = re.compile(r"\t+pin_(?:mutex_)?unlock\((.*)\);")


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip("\t"))


def sections(lines: list[str]) -> Iterator[tuple[str, list[int]]]:
    """For each place, its function and the lines that take and release the lock there."""
    function = ""
    for first, line in enumerate(lines):
        if head := re.match(r"(?=\w).*?\b([a-z]\w*)\(", line):
            function = head[1]
        if GUARD.fullmatch(line):
            yield function, [first]
        if not (lock := LOCK.fullmatch(line)):
            continue
        found = [first]
        for index in range(first + 1, lines.index("}", first)):
            # This ends without a place where a function only takes its lock back after a call.
            if lines[index] and indent_of(lines[index]) < indent_of(line):
                break
            other = LOCK.fullmatch(lines[index]) or UNLOCK.fullmatch(lines[index])
            if other and other[1] == lock[1]:
                found.append(index)
                if indent_of(lines[index]) == indent_of(line):
                    yield function, found
                    break


def places_without_lock(source: Path) -> Iterator[Fault]:
    for path in sorted([*source.glob("src/*/*.c"), *source.glob("plugins/*/*.c")]):
        file = str(path.relative_to(source))
        lines = path.read_text().split("\n")
        for function, gone in sections(lines):
            text = "\n".join("\t;" if index in gone else line for index, line in enumerate(lines))
            name = f"no lock at {file}:{gone[0] + 1}, {function}"
            yield Fault(name, {file: text}, (ANALYSIS, SCHEDULER))


# A whole lock, wherever it is taken.  The annotations stay, so only a run can catch this.

NOT_LOCKS = {"LOADER", "SHORTAGE", "CALLER_RANGE", "REGION", "DRIVER", "ALL_LOCKS"}

# For the turns that keep threads from doing the same work twice.
TESTS_OF_RANKS = {"GROWTH": "testsuite/heap/growth", "START": "testsuite/plugins/files"}


def ranks_without_lock(source: Path) -> Iterator[Fault]:
    ranks = re.findall(r"^\tPIN_RANK_(\w+)", (source / "src/base/rank.h").read_text(), re.M)
    for rank in (rank for rank in ranks if rank not in NOT_LOCKS):
        take = "\tif (unlikely(!atomic_compare_exchange_strong_explicit(&lock->word,"
        release = "\tif (unlikely(atomic_exchange_explicit(&lock->word,"
        is_owner = "pin_is_this_thread(&(lock)->holder)"
        take_turn = "\t/* Acquire, paired with the release in pin_turn_end()"
        end_turn = "\tpin_assert_locked(turn);"
        is_gone = f"->rank == PIN_RANK_{rank}"
        files = edited(
            source,
            ("src/base/lock.h", take, f"\tif (lock{is_gone}) return;\n{take}"),
            ("src/base/lock.h", release, f"\tif (!(lock{is_gone}))\n{release}"),
            ("src/base/lock.h", is_owner, f"(lock){is_gone} || {is_owner}"),
            ("src/base/wait.c", take_turn, f"\tif (turn{is_gone}) return true;\n{take_turn}"),
            ("src/base/wait.c", end_turn, f"\tif (turn{is_gone}) return;\n{end_turn}"),
        )
        yield Fault(f"no lock of rank {rank}", files, (TESTS_OF_RANKS.get(rank, SCHEDULER),))


# Other mistakes

INBOX_IS_FULL = "inbox->bytes + bytes > MOST_BYTES)\n\t\treturn false;\n"
DOUBLE_UNLOCK = (
    "src/heap/inbox.c",
    INBOX_IS_FULL,
    INBOX_IS_FULL.replace("return false", "return pin_unlock(pin_home_lock(home)), false"),
)
LOWER_TOP = "\tatomic_store_explicit(&bin[PIN_TOP], top, memory_order_release);\n"

MISTAKES = [
    ("a double unlock, to the compiler", ANALYSIS, DOUBLE_UNLOCK),
    ("a double unlock, in a run", SCHEDULER, DOUBLE_UNLOCK),
    (
        "a lost wake-up at a lock",
        SCHEDULER,
        (
            "src/base/lock.c",
            "&lock->word, PIN_LOCK_AWAITED, mem",
            "&lock->word, PIN_LOCK_TAKEN, mem",
        ),
        ("src/base/lock.c", "FUTEX_WAIT, PIN_LOCK_AWAITED", "FUTEX_WAIT, PIN_LOCK_TAKEN"),
    ),
    (
        "a lost wake-up at an event",
        SCHEDULER,
        ("src/base/wait.c", "\t\tpin_add(&event->word, 1);\n", ""),
    ),
    (
        "a lost wake-up at a turn",
        SCHEDULER,
        ("src/base/wait.c", "\tpin_wake_all(&turn->is_taken);\n", ""),
    ),
    (
        "a pop that checks the floor before it lowers the top",
        SCHEDULER,
        (
            "src/heap/cache.h",
            LOWER_TOP,
            "\tstruct pin_slot *floor = pin_load(&bin[PIN_FLOOR]);\n" + LOWER_TOP,
        ),
        ("src/heap/cache.h", "top < pin_load(&bin[PIN_FLOOR])", "top < floor"),
    ),
    (
        "caches that fill during a sweep",
        SCHEDULER,
        ("src/heap/cache.c", "pin_is_any_sweeping() ||", ""),
    ),
    (
        "an inbox that outlasts its home's caches",
        "testsuite/heap/homes",
        ("src/heap/cache.c", "\tpin_inbox_empty(cache->home);\n", ""),
    ),
    (
        "a block that is returned to a home which its slab has left",
        SCHEDULER,
        (
            "src/heap/slab.c",
            "pin_load(&slab->home) == home)",
            "i == 0 || pin_load(&slab->home) == home)",
        ),
    ),
    (
        "a pinning that does not wait for a shortage",
        SCHEDULER,
        ("src/engine/shortage.c", "while (may_wait && ", "while (false && "),
    ),
    (
        "a shortage that does not wait for pinnings",
        "testsuite/heap/growth",
        ("src/engine/shortage.c", "&pinnings_before, patience)", "&pinnings_before, 0)"),
    ),
    (
        "a shortage whose releases do not count as progress",
        SCHEDULER,
        ("src/engine/shortage.c", "pin_budget_taken() < progress_bytes", "false"),
    ),
    (
        "calls on one page that do not wait for each other",
        "testsuite/registration/ranges",
        ("src/region/caller-range.c", "if (other->serial < change->serial)", "if (false)"),
    ),
    (
        "a malloc that waits for only one release",
        "testsuite/preload/pressure",
        ("src/malloc/errands.c", "< least; least = taken", "< least; least = 0"),
    ),
    (
        "a region that stays charged after its use",
        SCHEDULER,
        ("src/malloc/use-heap.c", "pin_region_refund(region, region->charged);", ""),
    ),
]


def all_faults(source: Path) -> list[Fault]:
    mistakes = [Fault(name, edited(source, *edits), (judge,)) for name, judge, *edits in MISTAKES]
    return [*places_without_lock(source), *ranks_without_lock(source), *mistakes]
