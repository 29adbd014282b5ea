#!/usr/bin/env bash
# differential.sh - random CUDA programs observe the same with and without the library.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/on-use/lib.sh"

# Each seed has the next of the ways in which a driver or a user may differ.
settings=(FAKE_CUDA_FREE_WAITS=0 FAKE_CUDA_SURVIVE_RESET=1 FAKE_CUDA_REUSE_HANDLES=1
	"FAKE_CUDA_FREE_WAITS=1 FAKE_CUDA_PIN_WAITS=1 FAKE_CUDA_UNREGISTER_WAITS=1" PINALLOC_MAX=3M PINALLOC_DECAY=1ms FAKE_CUDA_MAX_PINNED=5000000
	FAKE_CUDA_ATTRIBUTE_91=0 PINALLOC_CACHE_MAX=0 PINALLOC_THREADS=0)

for ((seed = 0; seed < ${SEEDS:-11}; seed++)); do
	read -ra setting <<<"${settings[seed % ${#settings[@]}]}"
	echo "== seed $seed with ${setting[*]}"
	env "${setting[@]}" timeout 60 "$pinalloc" selftest --play $seed >without
	env "${setting[@]}" "${on_use[@]}" --stats "$pinalloc" selftest --play $seed >with 2>summary ||
		fail "that ended with status $?: $(cat summary)"
	diff without with | head || true
	cmp without with
	grep -E 'copies of|allocations:' summary
	! grep -E 'stands down|direct 0 B' summary || fail "nothing was gained"
done

