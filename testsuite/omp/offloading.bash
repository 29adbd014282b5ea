# shellcheck shell=bash
# offloading.bash - run an offloading program alone and under each mode of `pinalloc run'.
# shellcheck source=testsuite/omp/checks.bash
. "${abs_top_srcdir:?}/testsuite/omp/checks.bash"

unset PINALLOC_PLUGINS
export PINALLOC_PLUGIN_PATH=$abs_top_builddir/plugins/.libs
flags+=(-D_GNU_SOURCE -I"$sources/.." -I"$abs_top_srcdir/include")
omp_modes=(--omp "--omp --on-use")
modes=("${omp_modes[@]}" "" --on-use)
! grep -qE '__(asan|tsan)_init' "$library" || skip "a sanitizer owns malloc"
[[ -e $libraries/libpinalloc-on-use.so ]] || skip "the malloc replacements were not built"

# under alone|OPTIONS COMMAND...
under() {
	local options
	read -ra options <<<"$1"
	if [[ $1 == alone ]]; then
		timeout 100 "${@:2}"
	else
		timeout 100 "$libraries/pinalloc" run "${options[@]}" -- "${@:2}"
	fi
}

# compare_differential pins|stages.  The first is for a runtime that pins by itself, and then we may
# not lock more.  Beside one that only stages, each lock of ours must save a staged copy.
compare_differential() {
	local seed mode output sum locks staged our_sum our_locks our_staged
	for seed in $(seq "${PIN_OMP_SEEDS:-3}"); do
		output=$(under alone ./differential "$seed") || fail "seed $seed fails alone"
		read -r sum locks staged <<<"$output"
		for mode in "${modes[@]}"; do
			output=$(under "$mode" ./differential "$seed" 2>errors) ||
				fail "seed $seed, run $mode: $(<errors)"
			read -r our_sum our_locks our_staged <<<"$output"
			echo "seed $seed, run $mode: $our_locks locks for $locks, $our_staged staged for $staged"
			[[ $our_sum == "$sum" ]] || fail "the data differs"
			! grep -v '^pinalloc: ' errors || fail "the runtime has complained"
			[[ $mode == --omp* ]] || continue
			((our_staged <= staged)) || fail "more copies are staged"
			[[ $1 == pins ]] || our_locks=$((our_locks - (staged - our_staged)))
			((our_locks <= locks)) || fail "more is locked"
		done
	done
}

# costs KIND ALONE OURS: each is the locks and the staged copies.  docs/openmp.md has these figures.
costs() {
	expect "$2" ./costs "$1"
	expect "$3" under --omp ./costs "$1"
}
