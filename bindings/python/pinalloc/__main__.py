"""Run the pinalloc command that comes with the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    command = str(Path(__file__).resolve().parent / "bin/pinalloc")
    # Python ignores these, and a program of `pinalloc run` would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
