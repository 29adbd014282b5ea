"""DataLoader workers write batches into a shared, pinned ring, and the GPU copies from there.

Only a slot's number goes back from the worker, so there is no pickling and no pin_memory() copy.
Usage: torch_ring.py [fork|spawn]
"""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

import numpy as np
import numpy.typing as npt
import pinalloc

torch: Any = importlib.import_module("torch")

BATCHES, SHAPE, WORKERS, PREFETCH = 40, (16, 3, 64, 64), 2, 2
BATCH_BYTES = 4 * int(np.prod(SHAPE))
# The loader asks for a batch as it hands one over, and one more may still be on its way to the GPU.
SLOTS = WORKERS * PREFETCH + 2


def slots_of(ring: Any) -> npt.NDArray[np.float32]:
    return np.frombuffer(ring, np.float32).reshape(SLOTS, *SHAPE)


class Batches:
    def __init__(self, ring: pinalloc.Segment) -> None:
        self.ring = ring

    def __len__(self) -> int:
        return BATCHES

    def __getitem__(self, index: int) -> int:
        slots_of(self.ring)[index % SLOTS].fill(index)  # decode straight into the slot
        return index % SLOTS


def upload_all(ring: pinalloc.Segment, start: str) -> list[Any]:
    loader = torch.utils.data.DataLoader(
        Batches(ring),
        batch_size=None,
        num_workers=WORKERS,
        prefetch_factor=PREFETCH,
        multiprocessing_context=start,
    )
    slots, copied, on_gpu = torch.from_numpy(slots_of(ring)), torch.cuda.Event(), []
    for slot in loader:
        copied.synchronize()  # the slot before this one is free once its copy is done
        on_gpu.append(slots[slot].to("cuda", non_blocking=True))
        copied.record()
    return on_gpu


def main() -> None:
    path = f"/dev/shm/ring-{os.getpid()}"
    ring = pinalloc.Segment(path, SLOTS * BATCH_BYTES, unit=BATCH_BYTES)
    try:
        on_gpu = upload_all(ring, sys.argv[1] if sys.argv[1:] else "fork")
    finally:
        os.unlink(path)
    whole = sum(bool((batch.cpu() == index).all()) for index, batch in enumerate(on_gpu))
    print(whole, "batches arrived whole")


if __name__ == "__main__":
    main()
