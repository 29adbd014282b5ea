#!/usr/bin/env bash
# workloads.sh - on the benchmark's five patterns of large blocks, a pool settles and stays compact.
set -euo pipefail

# The provider touches no page, but the library still asks whether the machine has the room.
if (($(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo) < 6000)); then
	echo "skipped: the machine has less than 6 GB available"
	exit 77
fi
if [[ ${CFLAGS-} == *-fsanitize* ]]; then
	echo "skipped: a sanitizer would touch shadow memory for gigabytes"
	exit 77
fi
export PINALLOC_PLUGINS=none PINALLOC_CACHE_MAX=100%

for limit in staging:1.3 pair:1.3 batches:1.6 phases:1.3 sawtooth:1.3; do
	"${abs_top_builddir:?}/bench/worker-counted" pin "${limit%:*}" |
		awk -v name="${limit%:*}" -v limit="${limit#*:}" '{ v[$1] = $2 } END {
			printf "%s: %g calls in 1,000, pinned %.2f, ever %.1f\n", name, 1000 * v["calls"],
				v["pinned"] / v["live"], v["ever"] / v["live"]
			exit !(v["calls"] <= 0.001 && v["pinned"] <= limit * v["live"] &&
			       v["ever"] <= 6 * v["live"])
		}'
done
