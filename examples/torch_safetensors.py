"""Upload a safetensors file straight from its mapping, while the rest of it is being pinned.

Usage: torch_safetensors.py FILE
"""

from __future__ import annotations

import importlib
import json
import sys
import warnings
from typing import Any

import pinalloc

torch: Any = importlib.import_module("torch")

UNIT = 16 << 20  # no copy crosses a multiple of it
TYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16", "BOOL": "bool"}
TYPES |= {"I64": "int64", "I32": "int32", "I16": "int16", "I8": "int8", "U8": "uint8"}


def upload(file: pinalloc.Segment, host: Any, start: int, target: Any) -> None:
    done = 0
    while done < len(target):
        size = min(len(target) - done, UNIT - (start + done) % UNIT)
        file.wait(start + done + size)
        target[done : done + size].copy_(
            host[start + done : start + done + size], non_blocking=True
        )
        done += size


def load(path: str) -> dict[str, Any]:
    """The file closes as this returns, and that waits for the copies."""
    file = pinalloc.Segment(path, read_only=True, unit=UNIT, background=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given buffer is not writable")
        host = torch.frombuffer(file, dtype=torch.uint8)
    data = 8 + int.from_bytes(host[:8].numpy(), "little")
    header = json.loads(host[8:data].numpy().tobytes())
    header.pop("__metadata__", None)
    weights = {}
    for name, entry in sorted(header.items(), key=lambda item: int(item[1]["data_offsets"][0])):
        tensor = torch.empty(
            entry["shape"], dtype=getattr(torch, TYPES[entry["dtype"]]), device="cuda"
        )
        if tensor.numel():
            upload(file, host, data + entry["data_offsets"][0], tensor.view(-1).view(torch.uint8))
        weights[name] = tensor
    return weights


for name, tensor in load(sys.argv[1]).items():
    print(f"{name}: {tensor.dtype} {tuple(tensor.shape)}, sum {tensor.cpu().double().sum():.2f}")
