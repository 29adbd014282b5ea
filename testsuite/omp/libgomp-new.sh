#!/bin/bash
# libgomp-new.sh - the programs of libgomp.sh on the libgomp in the folder LIBGOMP_DIR.
# shellcheck source=testsuite/omp/checks.bash
. "${abs_top_srcdir:?}/testsuite/omp/checks.bash"

use_runtime LIBGOMP_DIR libgomp.so.1
use_compilers gcc g++
check_c_and_cxx
check_fortran
check_installed_runtime
