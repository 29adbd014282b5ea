#!/bin/bash
# unmodified.sh - programs that have a GPU library and know nothing of pinalloc: what they are told,
# and that they start.

# shellcheck source=../tool/lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
can_preload || exit 77
need_memlock
unset PINALLOC_PLUGINS

preload=$build/.libs/libpinalloc-preload.so
program=$source/testsuite/preload/programs/gpu-user.c
"${cc[@]}" -o unaware "$program"
"${cc[@]}" -o aware -DMAY_ASK -I"$source/include" "$program" -L"$build/.libs" -lpinalloc

# preloaded [NAME=VALUE...] PROGRAM [ACTION]
preloaded()
{
	ends 0 env LD_PRELOAD="$preload" "$@"
}

preloaded ./unaware
is_quiet

for driver in "$fakes/libcuda.so.1" ${TEST_LIBCUDA-}; do
	# The real library makes device files if it may.
	if [[ $driver != "$fakes"* ]] && ((EUID == 0)); then
		preloaded() { ends 0 setpriv --bounding-set -mknod env LD_PRELOAD="$preload" "$@"; }
	fi
	for run in ./unaware "./unaware quit" "./unaware fork" ./aware "./aware fork"; do
		# shellcheck disable=SC2086 # A program and its argument.
		preloaded DRIVER="$driver" $run
		complains CUDA "copies stay pageable" pin_alloc pin_wait_registered
	done
done

export DRIVER=$fakes/libcuda.so.1
preloaded ./aware ask
is_quiet
for setting in PINALLOC_PLUGINS=none PINALLOC_QUIET=1; do
	preloaded "$setting" ./unaware
	is_quiet
done
unset DRIVER

if [[ -n ${ROCM_DIR-} ]]; then
	preloaded DRIVER="$ROCM_DIR/libamdhip64.so.6" PINALLOC_MIN_SIZE=1G ./unaware
	complains HIP "copies stay pageable"
else
	echo "skipped in part: ROCM_DIR names no HIP"
fi

# A call to ROCr crashes while its constructors run, which may be before or after ours.
for folder in "" ${ROCM_DIR-}; do
	rocr=${folder:+$folder/}libhsa-runtime64.so.1
	if [[ -n $(LD_PRELOAD=$rocr env true 2>&1) ]]; then
		echo "skipped in part: $rocr cannot be loaded"
		continue
	fi
	for _ in {1..100}; do
		LD_PRELOAD="$preload $rocr" ./unaware || fail "with $rocr it ended with status $?"
		LD_PRELOAD="$rocr $preload" ./unaware || fail "after $rocr it ended with status $?"
	done
done
