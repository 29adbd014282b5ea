"""Make what the whole programs of the benchmark read, in the folder that is named."""

from __future__ import annotations

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

from plan import PROGRAMS

SCALE = int(os.environ.get("SCALE", "1"))
LINES = 30_000 * SCALE
FILES = 40
COMMITS = 600 * SCALE


def make_lines(seed: random.Random) -> list[bytes]:
    words = [bytes(seed.choices(range(97, 123), k=seed.randint(2, 10))) for _ in range(5000)]
    return [b" ".join(seed.choices(words, k=10)) + b"\n" for _ in range(LINES)]


def data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def make_history(folder: Path, lines: list[bytes], seed: random.Random) -> None:
    """Each commit changes some lines of one file."""
    files = [seed.sample(lines, 30 * 2 ** (number % 9)) for number in range(FILES)]
    stream = []
    for commit in range(COMMITS):
        number = commit % FILES
        for _ in range(10):
            files[number][seed.randrange(len(files[number]))] = seed.choice(lines)
        stream += [
            b"commit refs/heads/main\ncommitter bench <> %d +0000\n" % commit,
            data(b"change"),
            b"M 644 inline %d\n" % number,
            data(b"".join(files[number])),
        ]
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder], check=True)
    git = ["git", f"--git-dir={folder}", "fast-import", "--quiet"]
    subprocess.run(git, input=b"".join(stream), check=True)


def main(folder: Path) -> None:
    seed = random.Random(1)
    lines = make_lines(seed)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "text").write_bytes(b"".join(lines))
    if shutil.which("git"):
        make_history(folder / "git", lines, seed)
    if shutil.which("mpicc"):
        build = ["mpicc", "-O2", str(PROGRAMS / "exchange.c"), "-o", str(folder / "exchange")]
        subprocess.run(build, env={"OMPI_CC": "cc", **os.environ}, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
