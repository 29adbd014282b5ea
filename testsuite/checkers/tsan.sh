#!/usr/bin/env bash
# tsan.sh - ThreadSanitizer, without having compiled the library, tells real races from reuse.
# shellcheck source=../packaging/lib.sh
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"

need_memlock
[[ ${CFLAGS-} != *-fsanitize=* ]] || skip "the library was built with a sanitizer"
{ echo 'int main(void) { return 0; }' | "${cc[@]}" -fsanitize=thread -x c - && ./a.out; } ||
	skip "ThreadSanitizer does not work here"
"${cc[@]}" -g -fsanitize=thread -I"$source/include" "$source/testsuite/checkers/reuse.c" \
	-L"$build/.libs" -Wl,-rpath,"$build/.libs" -lpinalloc -o reuse
export TSAN_OPTIONS=atexit_sleep_ms=0:symbolize=0
for size in 64 20000 1048576; do
	run ./reuse "$size"
	[[ $output == reused ]] || fail "reusing $size bytes gave: $output"
	! output=$(./reuse "$size" shared 2>&1) || fail "a race on $size bytes went unnoticed"
	[[ $output == *"data race"* ]] || fail "a race on $size bytes gave: $output"
done
