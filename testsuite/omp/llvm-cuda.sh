#!/bin/bash
# llvm-cuda.sh - LLVM's CUDA plugin over the fake driver.
# shellcheck source=testsuite/omp/llvm.bash
. "${abs_top_srcdir:?}/testsuite/omp/llvm.bash"

export PINALLOC_PLUGINS=cuda FAKE_CUDA_DEVICES=2
for program in llvm-cases differential costs; do
	compile_for_gpu $program
	clang "${flags[@]}" $program.o meter.o "$sources/cuda-image.c" -lomptarget -o $program
done
run_common_cases
compare_differential stages
run_module_cases 300 "$sources/cuda-image.c" -lomptarget
costs large "0 50" "1 0"
costs small "0 50" "1 0"
costs host "50 0" "1 0"
costs many "0 50" "50 0"

echo "== registered memory has another address"
FAKE_CUDA_ATTRIBUTE_91=0 expect "" under --omp ./llvm-cases host_address

echo "== pinned allocators and ordinary arrays together"
expect "" under "--omp --on-use" ./llvm-cases both_kinds

echo "== a GPU that the image does not suit has no number"
numbered ./llvm-cases cc 01
FAKE_CUDA_DEVICES=3 FAKE_CUDA_ATTRIBUTE_75_0=7 numbered ./llvm-cases cc 12
