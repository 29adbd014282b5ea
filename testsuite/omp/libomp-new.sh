#!/bin/bash
# libomp-new.sh - the programs of libomp.sh on the libomp in the folder LIBOMP_DIR.
# shellcheck source=testsuite/omp/checks.bash
. "${abs_top_srcdir:?}/testsuite/omp/checks.bash"

use_runtime LIBOMP_DIR libomp.so
# Newer versions renumber spaces and trait values, so only the runtime's own header will do.
headers=${LIBOMP_DIR:?}/../include
[ -f "$headers/omp.h" ] || fail "there is no omp.h in $headers"
flags+=(-isystem "$headers")
use_compilers clang clang++
check_c_and_cxx
check_gcc_objects
check_two_runtimes
