#!/bin/bash
# libgomp-differential.sh - the random offloading program, on libgomp's nvptx plugin over the fake driver.
# shellcheck source=testsuite/omp/offloading.bash
. "${abs_top_srcdir:?}/testsuite/omp/offloading.bash"

use_compilers gcc g++
[[ $(gcc -print-file-name=libgomp-plugin-nvptx.so.1) == /* ]] ||
	skip "libgomp's nvptx plugin is not installed"
export PINALLOC_PLUGINS=cuda FAKE_CUDA_DEVICES=2
for program in differential costs; do
	gcc "${flags[@]}" -foffload=disable "$sources/$program.c" "$sources/meter.c" -o $program
done
compare_differential stages
costs large "0 50" "2 0"
costs small "0 50" "2 0"
costs many "0 50" "52 0"
