#!/usr/bin/env bash
# valgrind.sh - Valgrind reports a user's bugs.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/checkers/lib.sh"

need valgrind
[[ ${CFLAGS-} != *-fsanitize=* ]] || skip "the library was built with a sanitizer"
grep -q 'define HAVE_VALGRIND_MEMCHECK_H' "$build/config.h" ||
	skip "the library was built without Valgrind's headers"
build_program -O1
# Valgrind 3.19 gives up on the DWARF 5 that clang writes.
strip --strip-debug -o libpinalloc.so.0 "$build/.libs/libpinalloc.so"
export LD_LIBRARY_PATH=$work
check_reports "Invalid write of size 1" "64 262144" valgrind --quiet --error-exitcode=9
