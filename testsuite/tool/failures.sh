#!/usr/bin/env bash
# failures.sh - the command says why when the system, a driver or a plugin lets it down.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
need_memlock

quick=("$pinalloc" bench --time 0.002 --rounds 1 --size 256k)

echo "== drivers and plugins"
mkdir broken
echo "not a library" >broken/libcuda.so.1
ends 1 env LD_LIBRARY_PATH="$PWD/broken:$LD_LIBRARY_PATH" "${quick[@]}" gpu
matches '^gpu +skipped: no CUDA driver'
blank=PINALLOC_PLUGINS=$build/testsuite/support/.libs/blank-plugin.so
ends 1 env "$blank" "${quick[@]}" pair
matches '^pair +skipped: .*ABI'
ends 0 with_fakes "$blank" "${quick[@]}" gpu
matches '^pinalloc driver +skipped: .*ABI'
ends 0 with_fakes PINALLOC_MAX=1k "${quick[@]}" gpu
matches '^pinalloc driver +skipped: .*PINALLOC_MAX'
if [[ -e $fakes/libhsa-runtime64.so.1 ]]; then
	ends 0 with_fakes PINALLOC_PLUGINS=hsa,cuda FAKE_CUDA_FAIL=cuMemHostRegister_v2:1+ "${quick[@]}" gpu
	matches '^pinalloc driver +skipped: plugin cuda .* does not know the memory'
else
	echo "skipped in part: the HSA plugin was not built"
fi
ulimit -c 0
ends 1 env PINALLOC_MAX=0 PINALLOC_ALLOCATOR=fallback=abort_fb "${quick[@]}" pair
matches '^pair +skipped: .*aborting'
is_quiet
mkdir hollow
ln -s "$mocks/hollow-cuda.so" hollow/libcuda.so.1
ends 1 env LD_LIBRARY_PATH="$PWD/hollow:$LD_LIBRARY_PATH" "${quick[@]}" gpu
matches '^pageable +skipped: byte 0 came back from the device changed$' \
	'^cuMemHostAlloc +skipped: cuMemHostAlloc failed: error \(1\)$'

can_preload || exit 0

echo "== more than malloc can give"
ends 1 env LD_LIBRARY_PATH="$PWD/hollow:$LD_LIBRARY_PATH" "${quick[@]}" --size 1000T gpu
matches '^pageable +skipped: malloc failed$'
ends 1 prlimit --as=$((512 << 20)) "$build/bench/worker-malloc" malloc cold
output=$errors matches '^malloc failed$'

echo "== a folder that the loader cannot be told of"
mkdir 'a;b c'
cp -P "$build"/.libs/libpinalloc*.so* .
mv libpinalloc*.so* 'a;b c'
ln -s 'a;b c' link
ends 125 env LD_PRELOAD="$PWD/link/libpinalloc.so" "$pinalloc" run true
complains "splits paths"

echo "== the C library"
without()
{
	env LD_PRELOAD="$mocks/refuse.so" TEST_REFUSE="$1" "${@:2}"
}

ends 125 without setenv "$pinalloc" run true
complains "cannot set LD_PRELOAD"
ends 125 without dladdr "$pinalloc" run true
complains "cannot tell where"
ends 125 without vasprintf "$pinalloc" run true
complains "out of memory"
ends 0 without fopen "$pinalloc" info
expect unavailable
ends 0 without access "$pinalloc" info
expect "none that the kernel shows"
ends 0 without setrlimit "$pinalloc" info --json
expect '"memlock_lifted": false'
ends 1 without fork "${quick[@]}" pair
complains "cannot start a process"

skips()
{
	ends 1 without "$1" "${quick[@]}" "$2"
	matches "^$2 +skipped: $3"
}

skips mmap churn-10k "cannot map"
skips pread pair "cannot read VmLck"
skips pthread_create handoff "cannot start a thread"
skips sched_getaffinity pair "cannot list the CPUs"
skips sched_setaffinity pair "cannot bind"
TEST_REFUSE_KILLS=1 skips sched_setaffinity pair Killed
# An earlier warning is not why it died.
PINALLOC_MAX=lots TEST_REFUSE_KILLS=1 skips sched_setaffinity pair Killed
complains PINALLOC_MAX
