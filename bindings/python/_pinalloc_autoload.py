"""PyTorch calls this as it is imported, so it lies outside the package and loads nothing."""

import importlib
import os


def autoload() -> None:
    if os.environ.get("PINALLOC_TORCH", "").strip().lower() in ("1", "on", "true", "yes"):
        importlib.import_module("pinalloc.torch").install()
