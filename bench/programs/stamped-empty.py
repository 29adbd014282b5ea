"""The calls of empty.py, with each array stamped at both ends and checked before it is dropped."""

import collections
import importlib
import os
import sys
from typing import Any

CALLS = 100_000
LIVE = 100

empty = importlib.import_module(sys.argv[1]).empty
arrays: collections.deque[tuple[int, Any]] = collections.deque()

for stamp in range(CALLS):
    array = empty(1000)
    array[0] = array[-1] = stamp
    arrays.append((stamp, array))
    while len(arrays) > min(LIVE, CALLS - 1 - stamp):
        expected, array = arrays.popleft()
        if not array[0] == array[-1] == expected:
            print(f"stamps: array {expected} has lost a stamp", file=sys.stderr, flush=True)
            os.abort()
print("stamping_threads 1")
