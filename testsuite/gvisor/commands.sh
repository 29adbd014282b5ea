#!/usr/bin/env bash
# commands.sh - under gVisor, the benchmarks measure, and `pinalloc info` and the demo claim no more
# than is so.
# shellcheck source=../tool/lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"

# The other tests would pass on any kernel.
[[ $(dmesg) == *gVisor* ]] || fail "this is not gVisor"

echo "== pinalloc bench"
time=' +[0-9.]+ (ns|us|ms|s)'
ends 0 "$pinalloc" bench --time 0.002 --rounds 1 pair churn-10k handoff staging server state
matches "^"{pair,churn-10k,handoff,staging,server}"$time$time " "^state$time +- "
is_quiet

echo "== the locked bytes that \`make bench' reports"
figure()
{
	awk -v name="$1" '$1 == name { print $2 }' <<<"$output"
}

ends 0 "$build/bench/worker-pin" pin churn-10k 0.002
(($(figure live) > 0 && $(figure locked) == $(figure pinned) && $(figure locked) >= $(figure live))) ||
	fail "the locked bytes are not those that are pinned"
ends 0 "$build/bench/worker-malloc" malloc churn-10k 0.002
matches '^locked 0$'

echo "== pinalloc info"
ends 0 "$pinalloc" info
matches '^  allocation +1 MiB is pinned; the kernel locked 1' '^  caution .*gVisor.*may still swap' \
	'^  transparent +unavailable' '^  hugetlb +0 B'
ends 0 "$pinalloc" info --json
matches '"mlock_nominal": true' '"kernel_locked": [1-9]'
ends 0 env PINALLOC_ALLOCATOR=pinned=false "$pinalloc" info
matches '^  allocation +1 MiB is NOT pinned$'
ends 0 with_fakes "$pinalloc" info
matches 'is pinned; known to cuda$'
lacks caution

echo "== pinalloc selftest"
ends 0 with_fakes "$pinalloc" selftest blocks pinned hold register fork
matches '^pass +mlock +mlock +pinned .*may still swap' '^pass +cuda +driver +pinned$' ' 0 skipped'
ends 1 env PINALLOC_PLUGINS="$mocks/stranger.so" STRANGER=unlocks "$pinalloc" selftest pinned
matches '^FAIL +card +mlock +pinned +the kernel says'

echo "== the demo"
ends 0 "$build/examples/demo"
expect " lo " "shows the block as locked" "may still swap"
lacks "confirms"
lacks mincore
ends 1 env PINALLOC_ALLOCATOR=pinned=false "$build/examples/demo"
expect "does not show the block as locked"
