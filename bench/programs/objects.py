"""A program for the benchmark to time: builds, serialises and sorts many small objects."""

import json
import sys

for _ in range(3):
    records = [{"id": n, "name": f"item {n}", "tags": [str(n % 97)] * 3} for n in range(30_000)]
    copies = json.loads(json.dumps(records))
    copies.sort(key=lambda record: record["name"])
    assert len(copies) == len(records)
    if "--print" in sys.argv:
        print(copies)
