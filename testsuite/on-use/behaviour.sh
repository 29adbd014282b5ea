#!/usr/bin/env bash
# behaviour.sh - what is registered and pooled when, and what the summary and the trace say of it.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/on-use/lib.sh"
client=$build/testsuite/on-use/client

for scenario in second_copy_is_direct next_block_finds_it_registered sparse_stays_sparse staging \
	discarding_keeps_the_pages pool_saves_allocations pooled_free_waits end_is_seen_at_once \
	threads_share_a_block slack_needs_churn address_before_the_block dlsym_from_a_handle \
	dlsym_needs_no_list pages_follow_their_use replaced_pages_are_copied; do
	ends 0 "${on_use[@]}" "$client" $scenario
	is_quiet
done
FAKE_CUDA_SURVIVE_RESET=1 ends 0 "${on_use[@]}" "$client" end_is_seen_at_once

echo "== a driver that waits for the device"
for scenario in allocating_does_not_wait parked_download_holds_nobody_up \
	parked_free_holds_no_capture_up; do
	FAKE_CUDA_FREE_WAITS=1 ends 0 "${on_use[@]}" "$client" $scenario
done
waiting=(env FAKE_CUDA_{PIN,UNREGISTER,FREE}_WAITS=1 FAKE_CUDA_MAX_PINNED=50000000)
for scenario in staging busy_device_puts_registering_off batches_keep_their_order \
	fill_does_not_wait_for_good graph_keeps_its_registration; do
	FAKE_CUDA_WAITS_SHUT_OUT=1 ends 0 "${waiting[@]}" "${on_use[@]}" "$client" $scenario
	is_quiet
done
PINALLOC_CACHE_MAX=0 ends 0 "${waiting[@]}" "${on_use[@]}" "$client" busy_device_puts_releasing_off
is_quiet
ends 0 "${waiting[@]}" "${on_use[@]}" "$client" late_work_holds_no_copy_up
is_quiet
for scenario in launches_wait_for_a_lull_to_end release_during_a_capture; do
	PINALLOC_CACHE_MAX=0 ends 0 "${waiting[@]}" "${on_use[@]}" "$client" $scenario
	is_quiet
done

echo "== limits"
if can_limit_memlock; then
	ends 0 with_memlock 0 "${on_use[@]}" "$client" second_copy_is_direct
	is_quiet
fi
ends 0 "${on_use[@]}" --max 2M "$client" refused
complains "the budget is 2 MiB" "stay pageable"
FAKE_CUDA_MAX_PINNED=1000 ends 0 "${on_use[@]}" "$client" refused
complains "cuMemHostRegister: error 2"
PINALLOC_CACHE_MAX=5M ends 0 "${on_use[@]}" --max 5M "$client" idle_gives_way
ends 0 "${on_use[@]}" --max 5M --stats "$client" retried_unregistration_refunds
reports "pinned 0 B"
FAKE_CUDA_MAX_PINNED=5000000 ends 0 "${on_use[@]}" "$client" program_comes_first
PINALLOC_DECAY=20ms ends 0 "${on_use[@]}" "$client" decays
PINALLOC_CACHE_MAX=1M ends 0 "${on_use[@]}" "$client" decays

echo "== the summary and the trace"
ends 0 "${on_use[@]}" --stats --trace trace "$client" staging
reports "direct 4 MiB, staged 16 MiB, pageable 4 MiB"
python3 -m json.tool trace >/dev/null
grep -q '"direct":4194304,"staged":16777216,"pageable":4194304' trace
ends 0 "${on_use[@]}" --stats --trace trace "$client" pooled_free_waits
reports "saved 1, made by the driver 1"
grep -q '"saved":1,"made":1' trace
FAKE_CUDA_ATTRIBUTE_100=1 ends 0 "${on_use[@]}" --stats "$client" refused
reports "direct 0 B" "stood down: the device copies pageable memory as fast"
FAKE_CUDA_DEVICES=2 FAKE_CUDA_ATTRIBUTE_88_1=1 ends 0 "${on_use[@]}" --stats "$client" refused
reports "direct 0 B" "stood down: the device's kernels can use pageable memory"
mkdir older
ln -s "$mocks/quirky-cuda.so" older/libcuda.so.1
ends 0 env LD_LIBRARY_PATH="$work/older:$LD_LIBRARY_PATH" QUIRKY_FAKE="$fakes/libcuda.so.1" \
	"${on_use[@]}" --stats "$pinalloc" bench --unmodified --time 0.002 --size 2M
reports "direct 0 B" "stood down: a driver before CUDA 12.5"
ends 0 "${on_use[@]}" --stats "$plain" 5000000
reports "pinned 0 B, peak 0 B" "has not used CUDA"

echo "== the benchmark"
ends 0 env FAKE_CUDA_LOG=calls "$pinalloc" bench --time 0.002 --rounds 1 --size 2M on-use
matches '^to device, 2 MiB .*s .*s +[0-9.]+$' '^cuMemHostAlloc \+ free, 4 KiB ' '^a copy that is not ours '
(($(grep -c '^cuMemHostRegister' calls) == 1)) || fail "not just one of the two runs had the library"
FAKE_CUDA_DEVICES=0 ends 1 "$pinalloc" bench on-use
matches '^on-use +skipped: .*NO_DEVICE'

echo "== a program without CUDA"
ends 0 "$build/testsuite/preload/observer" 3 300
expected=$output
ends 0 "${on_use[@]}" --min-size 64k "$build/testsuite/preload/observer" 3 300
is_quiet
[[ $output == "$expected" ]] || fail "it has observed something else than with glibc"
