#!/usr/bin/env bash
# asan.sh - AddressSanitizer reports a user's bugs, whether or not the library was built with it.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/checkers/lib.sh"

[[ ${CFLAGS-} != *-fsanitize=thread* ]] || skip "the library was built with ThreadSanitizer"
{ echo 'int main(void) { return 0; }' | "${cc[@]}" -fsanitize=address -x c - && ./a.out; } ||
	skip "AddressSanitizer does not work here"
read -ra flags <<<"${CFLAGS-}"
build_program "${flags[@]}" -fsanitize=address
export ASAN_OPTIONS=detect_leaks=0:symbolize=0
check_reports "AddressSanitizer: use-after-poison" "13 64 4096 262144"
