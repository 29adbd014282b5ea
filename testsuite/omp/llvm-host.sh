#!/bin/bash
# llvm-host.sh - LLVM's host plugin, which really runs the kernels.
# shellcheck source=testsuite/omp/llvm.bash
. "${abs_top_srcdir:?}/testsuite/omp/llvm.bash"

export PINALLOC_PLUGINS=none
clang "${flags[@]}" -fopenmp-targets="$(clang -dumpmachine)" -DRUNS_KERNELS \
	"$sources/differential.c" meter.o -o differential
compare_differential pins
