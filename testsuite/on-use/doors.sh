#!/usr/bin/env bash
# doors.sh - the ways to the driver that we cover, and those at which we stand down.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/on-use/lib.sh"
client=$build/testsuite/on-use/client
read -ra compile <<<"${CC:-cc} -D_GNU_SOURCE -fPIC -Wl,-z,now -Wl,--no-as-needed"

"${compile[@]}" "$sources/doors.c" -o alone -ldl
"${compile[@]}" "$sources/doors.c" -o linked -ldl "$fakes/libcuda.so.1"
"${compile[@]}" -shared -Wl,-Bsymbolic "$sources/doors.c" -o alone.so -ldl
"${compile[@]}" -shared -Wl,-Bsymbolic "$sources/doors.c" -o linked.so -ldl "$fakes/libcuda.so.1"
"${compile[@]}" -shared -DLINKS_TO_UNKNOWN "$sources/doors.c" -o unknown.so -ldl "$fakes/libcuda.so.1"

echo "== a program finds what it would have found"
for command in "./alone ./alone.so" "./linked ./alone.so" "./alone ./linked.so"; do
	read -ra words <<<"$command"
	ends 0 "${words[@]}"
	expected=$output
	# A module's RTLD_NEXT finds a driver that is loaded, wherever that is in the order.
	[[ $command != "./linked ./alone.so" ]] || expected=${expected% 0 1 1 }" 1 1 1 "
	ends 0 "${on_use[@]}" "${words[@]}"
	is_quiet
	[[ $output == "$expected" ]] || fail "without the library it prints \"$expected\""
done
! nm -D --defined-only "$build/.libs/libpinalloc-preload.so" | grep -E ' (dl|cu)' ||
	fail "the ordinary replacement has a hook"

echo "== a call that could pass us by"
ends 0 "${on_use[@]}" "$client" stands_down libcuda.so.1 plain cuMemcpyOfTomorrowAsync
complains "stands down" "looked up a form of cuMemcpyOfTomorrowAsync"
ends 0 "${on_use[@]}" "$client" stands_down libcuda.so.1 plain cuStreamBeginCaptureOfTomorrow
complains "stands down" "looked up a form of cuStreamBeginCaptureOfTomorrow"
ends 0 "${on_use[@]}" "$client" stands_down libcuda.so.1 versioned cuMemcpyAsync
complains "stands down" "looked up cuMemcpyAsync with dlvsym"
ends 0 "${on_use[@]}" "$client" stands_down ./unknown.so plain look
complains "stands down" "links to cuMemcpyOfTomorrowAsync"
ends 0 "${on_use[@]}" --stats --trace trace "$client" stands_down ./linked.so deep look
reports "stood down: linked.so is loaded with RTLD_DEEPBIND"
grep -q 'stand down.*RTLD_DEEPBIND' trace
ends 0 "${on_use[@]}" "$client" stands_down ./linked.so mopen look
complains "linked.so is loaded with RTLD_DEEPBIND"

echo "== a driver whose library is a shim, as under WSL"
mkdir shim
ln -s "$mocks/quirky-cuda.so" shim/libcuda.so.1
ends 0 env LD_LIBRARY_PATH="$work/shim:$LD_LIBRARY_PATH" QUIRKY_FAKE="$fakes/libcuda.so.1" \
	"${on_use[@]}" "$pinalloc" bench --unmodified --time 0.002 --size 2M
is_quiet

echo "== a second interposer, in either order"
"$pinalloc" selftest --play 1 >expected
for variant in PLAIN BY_HANDLE HOOKS_DLSYM "HOOKS_DLSYM -DBY_HANDLE"; do
	read -ra defines <<<"-D$variant"
	"${compile[@]}" -shared "${defines[@]}" "$sources/interposer.c" -o interposer.so -ldl
	[[ $variant != HOOKS* ]] || objdump -T "$(ldd alone | awk '/libc.so/ { print $3 }')" |
		grep 'GLIBC_2.34.* dlsym' || continue
	for order in "$library $work/interposer.so" "$work/interposer.so $library"; do
		timeout 60 env LD_PRELOAD="$order" "$pinalloc" selftest --play 1 >observed 2>errors ||
			fail "$variant in $order: status $?: $(cat errors)"
		cmp expected observed
		grep 'stands down' errors
		grep -q 'has seen uploads' errors || fail "$variant in $order has lost its calls"
	done
done
