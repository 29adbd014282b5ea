"""Time one module's `empty` for a small array, and print the outcome as a worker does."""

import importlib
import sys
import timeit

CALLS = 1000

timer = timeit.Timer("empty(1000)", globals={"empty": importlib.import_module(sys.argv[1]).empty})
rounds = [timer.timeit(CALLS)]
while sum(rounds) < float(sys.argv[2]):
    rounds.append(timer.timeit(CALLS))
print("nanoseconds", sorted(rounds)[len(rounds) // 2] * 1e9 / CALLS)
