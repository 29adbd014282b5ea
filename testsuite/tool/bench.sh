#!/usr/bin/env bash
# bench.sh - `pinalloc bench` fills its tables, and says why where it cannot.  No figure is judged.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
need_memlock

quick=(bench --time 0.002 --rounds 1 --size 256k)
time=' +[0-9.]+ (ns|us|ms|s)'
rate=' +[0-9.]+ GiB/s'
full_row="$time$time$rate$rate\$"

echo "== the heap"
ends 0 "$pinalloc" "${quick[@]}" --rounds 2 pair handoff
matches "^pair$time$time " "^handoff$time$time "
lacks churn
lacks gpu
is_quiet

# The fake pins any amount, whatever the memlock limit.
ends 0 with_fakes "$pinalloc" "${quick[@]}" churn-10k server crowd state
matches "^churn-10k$time$time " "^server$time$time " "^crowd$time$time " "^state$time +- "

# However many processes give a warning, it is heard once.
ends 0 env PINALLOC_MAX=lots "$pinalloc" "${quick[@]}" --rounds 2 pair
complains PINALLOC_MAX lots
ends 0 env PINALLOC_MAX=0 PINALLOC_ALLOCATOR=fallback=default_mem_fb "$pinalloc" "${quick[@]}" pair
complains "the budget is 0 B"
ends 1 env PINALLOC_MAX=lots PINALLOC_ALLOCATOR=pinned=false "$pinalloc" "${quick[@]}" state
matches '^state +skipped: a live block does not read as pinned$'
complains PINALLOC_MAX

if can_limit_memlock; then
	ends 0 with_memlock 1048576 "$pinalloc" "${quick[@]}" pair staging cold
	matches "^pair$time" '^staging +skipped: .*memlock' '^cold +skipped: '
	ends 1 with_memlock 0 "$pinalloc" "${quick[@]}" pair
	matches '^pair +skipped: .*memlock'
	ends 0 with_memlock 0 env LD_LIBRARY_PATH="$fakes:$LD_LIBRARY_PATH" PINALLOC_PLUGINS=cuda \
		"$pinalloc" "${quick[@]}" gpu
	matches '^mlock +skipped: mlock failed' "^pinalloc register$full_row"
fi

if script -qec true /dev/null </dev/null >/dev/null 2>&1; then
	ends 0 script -qec "$(printf '%q ' "$pinalloc" "${quick[@]}" pair)" /dev/null </dev/null
	expect "pair: round 1 of 1"
else
	echo "skipped in part: progress needs script(1) and a terminal"
fi

echo "== every kind of host memory, each in a process of its own"
ends 0 with_fakes FAKE_CUDA_LOG=calls "$pinalloc" "${quick[@]}" gpu
is_quiet
expect "256 KiB"
for kind in pageable mlock cuMemHostAlloc 'CUDA host pool' 'pinalloc '{driver,register,segment}; do
	matches "^$kind$full_row"
done
# One line for each process, with the ways in which it got host memory, and its copies.
output=$(awk '
	$1 == "cuMemAlloc_v2" { printf "\n"; split("", seen) }
	$1 ~ /^cuMem(HostAlloc|HostRegister|AllocFromPool|cpy)/ && !seen[$1]++ { printf "%s ", $1 }
' calls | sed 's/cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 $/copies/' | paste -sd ,)
expect ",copies,copies,cuMemHostAlloc copies,cuMemAllocFromPoolAsync copies,cuMemHostAlloc copies,cuMemHostRegister_v2 copies,cuMemHostRegister_v2 copies"
# The check that the method works must not leave the timed buffer a region.
(($(grep -c '^cuMemHostUnregister' calls) >= 1)) || fail "the pool was not emptied first"

echo "== what the driver lacks or refuses costs one row"
ends 0 with_fakes FAKE_CUDA_ATTRIBUTE_115=0 "$pinalloc" "${quick[@]}" gpu
matches '^CUDA host pool +skipped: cuMemPoolCreate .*NOT_SUPPORTED' "^pinalloc driver$full_row"
ends 0 with_fakes LD_LIBRARY_PATH="$build/testsuite/fakes/old/.libs:$LD_LIBRARY_PATH" \
	"$pinalloc" "${quick[@]}" gpu
matches '^CUDA host pool +skipped: the driver has no cuMemPoolCreate' "^pinalloc driver$full_row"
ends 0 with_fakes FAKE_CUDA_ATTRIBUTE_99=0 "$pinalloc" "${quick[@]}" gpu
matches '^pinalloc register +skipped: ' "^pinalloc driver$full_row"
ends 0 with_fakes PINALLOC_PLUGINS=none "$pinalloc" "${quick[@]}" gpu
matches '^pinalloc driver +skipped: the cuda plugin' "^cuMemHostAlloc$full_row"
ends 1 with_fakes FAKE_CUDA_FAIL=cuMemcpyDtoHAsync_v2:2 "$pinalloc" "${quick[@]}" gpu
matches '^pageable +skipped: cuMemcpyDtoHAsync_v2 failed'
lacks GiB/s

echo "== choosing the device"
ends 0 with_fakes FAKE_CUDA_DEVICES=2 FAKE_CUDA_ATTRIBUTE_20_0=2 "$pinalloc" "${quick[@]}" --device 1 gpu
matches '^CUDA device 1 '
lacks skipped
ends 1 with_fakes "$pinalloc" "${quick[@]}" --device 1 gpu
matches '^gpu +skipped: there is no CUDA device 1'
ends 0 with_fakes FAKE_CUDA_DEVICES=0 "$pinalloc" "${quick[@]}" pair gpu
matches "^pair$time" '^gpu +skipped: .*NO_DEVICE'
