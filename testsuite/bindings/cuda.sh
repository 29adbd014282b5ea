#!/usr/bin/env bash
# cuda.sh - pinalloc-cuda.hpp with nvcc, on the fake driver.  TEST_CCCL may name a newer CCCL.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
nvcc=${CUDA_HOME:-/usr/local/cuda}/bin/nvcc
[[ -x $nvcc ]] || skip "there is no $nvcc"
[[ ${CFLAGS-} != *-fsanitize=* ]] || skip "the library was built with a sanitizer"
export PINALLOC_PLUGINS=cuda LD_LIBRARY_PATH=$build/.libs:$fakes

for newer in "" ${TEST_CCCL:+"-I$TEST_CCCL"}; do
	run "$nvcc" -std=c++17 --default-stream per-thread -Werror all-warnings ${newer:+"$newer"} \
		-I"$source/include" -I"$source/testsuite" "$source/testsuite/bindings/resource.cu" -o resource \
		-L"$build/.libs" -lpinalloc -Xlinker "$fakes/libcuda.so.1"
	run ./resource
done
