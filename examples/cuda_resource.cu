/* cuda_resource.cu - a staging buffer from a cuda::mr resource, and a pinned Thrust vector.
 *
 *   nvcc -std=c++17 cuda_resource.cu $(pkg-config --cflags --libs pinalloc) -lcuda
 */
#include <pinalloc-cuda.hpp>

#include <cuda.h>
#include <thrust/host_vector.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <stdexcept>

static void check(CUresult result)
{
	if (result != CUDA_SUCCESS)
		throw std::runtime_error("CUDA error " + std::to_string(result));
}

int main()
{
	constexpr std::size_t count = 100000;
	constexpr std::size_t size = count * sizeof(int);
	pinalloc::cuda_resource pinned;
	CUcontext context;
	CUstream stream;
	CUdeviceptr on_device;

	check(cuInit(0));
	check(cuDevicePrimaryCtxRetain(&context, 0));
	check(cuCtxSetCurrent(context));
	check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	check(cuMemAlloc(&on_device, size));

	auto *staging = static_cast<int *>(pinned.allocate(stream, size));

	std::fill_n(staging, count, 3);
	check(cuMemcpyHtoDAsync(on_device, staging, size, stream));
	pinned.deallocate(stream, staging, size); /* not reused until the copy is done */

	thrust::host_vector<int, pinalloc::thrust_allocator<int>> result(count);

	check(cuMemcpyDtoHAsync(result.data(), on_device, size, stream));
	check(cuStreamSynchronize(stream));
	std::printf("sum %d\n", std::accumulate(result.begin(), result.end(), 0));
}
