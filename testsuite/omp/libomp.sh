#!/bin/bash
# libomp.sh - C and C++ programs, built by clang, on its own libomp.
# shellcheck source=testsuite/omp/checks.bash
. "${abs_top_srcdir:?}/testsuite/omp/checks.bash"

use_compilers clang clang++
check_c_and_cxx
check_installed_runtime
check_gcc_objects
check_two_runtimes
