#!/bin/bash
# libgomp.sh - C, C++ and Fortran programs, built by GCC, on its own libgomp.
# shellcheck source=testsuite/omp/checks.bash
. "${abs_top_srcdir:?}/testsuite/omp/checks.bash"

use_compilers gcc g++
check_c_and_cxx
check_fortran
check_installed_runtime
check_shortage
