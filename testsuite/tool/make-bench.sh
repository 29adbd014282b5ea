#!/usr/bin/env bash
# make-bench.sh - the scripts behind `make bench`: a tiny real run, then verdicts on made-up figures.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
need python3
python3 -c 'import sys; sys.exit(sys.version_info < (3, 9))' || skip "Python is older than 3.9"
can_preload || exit 77
need_memlock
unset LIBGOMP_DIR
export PYTHONDONTWRITEBYTECODE=1

quick=(python3 "$source/bench/run.py" --build "$build" -r 2 -t 0.002)
figure=' +[0-9,.]+'

ends 0 "${quick[@]}" -w pair,true -c pin,glibc,preload --malloc absent=libabsent.so --tsv results.tsv
matches '^skipped: absent: libabsent.so was not found' "^pair +ns$figure$figure$figure\$" \
	"^true +ms +-$figure$figure\$" 'preload - glibc = .* target +< 1 +(met|MISSED)'
output=$(<results.tsv) matches $'^pair\tns\tpreload\t[0-9.]+\t[0-9.]+\t[0-9.]+\t2\tyes$'

ends 0 python3 "$source/bench/chart.py" results.tsv chart.svg
ends 0 python3 -c 'import xml.etree.ElementTree as x; print(*x.parse("chart.svg").getroot().itertext())'
expect "pair" "pin_alloc" "glibc"
head -n 2 results.tsv | cut -f 1-6 >narrow.tsv
sed '2s/\t[0-9].*//' results.tsv >torn.tsv
for bad in chart.svg narrow.tsv torn.tsv; do
	ends 1 python3 "$source/bench/chart.py" $bad other.svg
	output=$errors expect "$bad is not the benchmark's TSV"
done

# The launcher sees what a program has locked, unless it may not trace it.
ends 0 "$build/bench/launcher" 0.001 '' "$subject" alloc 1048576
[[ $output != *locked* ]] || matches '^locked 1[0-9]{6}$'

# The patterns that need gigabytes run on glibc's malloc, which pins none of it.
worker=$build/bench/worker-malloc
ends 0 "$worker" malloc cold
matches "^live $((1 << 30))\$" '^locked 0$'
ends 0 "$worker" malloc staging 0.001 0.000001
matches '^live [0-9]{9,10}$' '^locked 0$' '^cut_short 1$'
ends 1 "$worker" malloc state
output=$errors expect 'the heap "malloc" cannot look addresses up'
ends 2 "$worker" malloc nonsense
output=$errors expect usage: churn-10k

# No run of the OpenMP worker gives a figure unless it has made a pinned allocator first.
if [[ -x $build/bench/worker-omp ]]; then
	ends 0 "${quick[@]}" -w 'pair*' -c omp
	matches "^pair +ns$figure\$" "^pair-unpinned +ns$figure\$"
else
	echo "skipped in part: there is no libgomp with omp_alloc"
fi

ends 0 "${quick[@]}" -w pair -c glibc --malloc idle=libm.so.6
matches '^skipped: idle: libm.so.6 does not replace malloc'

# A contestant that ought to pin and does not gives no figure.
ends 0 env PINALLOC_ALLOCATOR=pinned=false "${quick[@]}" -w pair -c pin,glibc
matches '^skipped: pin: its blocks were not locked'

ends 2 "${quick[@]}" -w nonsense
output=$errors expect nonsense churn-10k

ends 0 env PYTHONPATH="$source/bench" python3 - <<'PYTHON'
from report import Results, table

times = {"pin": [9, 500, 1], "libgomp": [60], "omp": [20], "preload": [12], "jemalloc": [30],
         "tcmalloc": [10]}
outcomes = {("pair", name): [{"nanoseconds": ns} for ns in runs] for name, runs in times.items()}
print(*table(Results(list(times), outcomes)), sep="\n")
PYTHON
matches 'libgomp / pin = 6.67 .* met$' 'libgomp / omp = 3.00 .* MISSED$' \
	'omp / pin = 2.22 .* MISSED$' 'preload / tcmalloc = 1.200 .* MISSED$' \
	'^targets: 2 met, 3 missed, 0 not measured$'
