#!/usr/bin/env bash
# clients.sh - real clients of the driver: libgomp's plugin, cuda-bindings and the CUDA runtime.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/on-use/lib.sh"
count=0

has()
{
	[[ -e $1 ]] || { echo "skipped in part: needs $2"; return 1; }
	count=$((count + 1))
}

if has "$(gcc -print-file-name=libgomp-plugin-nvptx.so.1)" "libgomp's nvptx plugin"; then
	gcc -fopenmp -foffload=disable -x c - -o mapper <<-'END'
		#include <stdlib.h>
		#include <string.h>
		int main(void)
		{
			char *array = malloc(8 << 20);
			for (int round = 1; round <= 10; round++) {
				memset(array, round, 8 << 20);
		#pragma omp target enter data map(to : array[0 : 8 << 20])
				memset(array, 0, 8 << 20);
		#pragma omp target exit data map(from : array[0 : 8 << 20])
				if (array[0] != round || memcmp(array, array + 1, (8 << 20) - 1))
					return 1;
			}
		}
	END
	ends 0 "${on_use[@]}" --stats ./mapper
	reports "direct 152 MiB, staged 0 B, pageable 8 MiB"
fi

if has "${TEST_CUDA_PYTHON-}" "a Python with cuda-bindings in TEST_CUDA_PYTHON"; then
	ends 0 "${on_use[@]}" --stats "$TEST_CUDA_PYTHON" "$sources/bindings.py"
	reports "direct 32 MiB" "saved 4, made by the driver 1"
fi

# The runtime refuses a fake, but makes its look-ups on the real library before it finds no device.
runtime=${TEST_CUDART:-${CUDA_HOME:-/usr/local/cuda}/lib64/libcudart.so}
if [[ -e $runtime ]] && has "${TEST_LIBCUDA-}" "the real driver's library in TEST_LIBCUDA"; then
	${CC:-cc} -x c - -x none "$runtime" -Wl,-rpath,"$(dirname "$runtime")" -o counter <<-'END'
		int cudaGetDeviceCount(int *count);
		int main(void) { return cudaGetDeviceCount(&(int){ 0 }) == 100 ? 0 : 1; }
	END
	ends 0 env LD_LIBRARY_PATH="$(dirname "$TEST_LIBCUDA"):$build/.libs" PINALLOC_DEBUG=1 \
		"${on_use[@]}" --stats ./counter
	reports "copies of large blocks" "wrapping cuMemcpyHtoDAsync_v2_ptsz" "wrapping cuMemHostAlloc" \
		"wrapping cuDevicePrimaryCtxReset"
	[[ $errors != *"stood down"* ]] || fail "a look-up of the runtime's is unknown to us"
fi
((count > 0)) || exit 77
