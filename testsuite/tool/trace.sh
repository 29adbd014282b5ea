#!/usr/bin/env bash
# trace.sh - PINALLOC_TRACE; the cases are in trace-cases.py.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
need python3
need_memlock

! can_preload || export PRELOAD=$build/.libs/libpinalloc-preload.so
SUBJECT=$subject PLAIN=$plain FAKES=$fakes python3 -B "$source/testsuite/tool/trace-cases.py" -v
