#!/usr/bin/env bash
# examples.sh - the examples in C and C++ do what they say, with mlock and on the fake CUDA driver.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need_memlock

run "$build/examples/demo"
expect "Pinned by: the kernel, through mlock" " lo "
if grep -q ^VmLck: /proc/self/status; then
	expect "The kernel confirms it"
else
	expect "The kernel shows the block as locked"
fi

run "$build/examples/vector"
expect "std::vector: pinned, sum 500500" "std::pmr::vector: pinned, sum 500500"

PINALLOC_ALLOCATOR=pinned=false "$build/examples/demo" >unpinned &&
	fail "the demo took pageable memory for pinned"
run cat unpinned
expect "Pinned by: nothing" "does not show the block as locked"

export PINALLOC_PLUGINS=cuda LD_LIBRARY_PATH=$fakes

run env PINALLOC_METHOD=register "$build/examples/demo"
expect "Pinned by: the cuda driver, which registered" "cannot show its pin"

run env PINALLOC_METHOD=driver "$build/examples/demo"
expect "Pinned by: the cuda driver, which allocated" "cannot show its pin"

for method in register driver; do
	run env PINALLOC_METHOD=$method "$build/examples/cuda_double_buffer"
	expect "copied 16 chunks to the GPU: 0 of 1048576 words wrong"
done

toolkit=${CUDA_HOME:-/usr/local/cuda}/include
if [[ -f $toolkit/cuda.h ]]; then
	run "${cc[@]}" -fsyntax-only -Wall -Wextra -Werror -isystem "$toolkit" -I"$source/include" \
		"$source/examples/cuda_double_buffer.c"
fi
