#!/usr/bin/env bash
# run.sh SOURCE - build and test in build-coverage, and report the lines that never ran.
set -euo pipefail
source=$1

if ! hash gcovr 2>/dev/null; then
	echo "gcovr was not found; install it to measure coverage" >&2
	exit 1
fi
mkdir -p build-coverage
cd build-coverage
[[ -f Makefile ]] ||
	"$source/configure" --quiet --disable-static CC=gcc CXX=g++ LDFLAGS=--coverage \
		CFLAGS='-Og -g --coverage -fprofile-update=atomic'
find . -name '*.gcda' -delete
"${MAKE:-make}" CPPFLAGS="-include $source/testsuite/coverage/coverage.h" all-programs
"${MAKE:-make}" check || echo "Some tests failed; their lines are counted all the same."
# A process that forks or ends while a thread is inside a function can leave a negative count.
gcovr --gcov-ignore-parse-errors --root "$source" \
	--filter "$source/src/" --filter "$source/plugins/" \
	--html-details report.html --txt report.txt --print-summary src plugins
echo "The lines that never ran are in $PWD/report.txt and report.html."
