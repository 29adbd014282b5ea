/* resource.cu - pinalloc-cuda.hpp meets the concepts, and its frees follow the stream. */
#include <pinalloc-cuda.hpp>

#include "fakes/cuda-control.h"

#include <cassert>
#include <cstring>
#include <cuda.h>
#include <thrust/host_vector.h>

using cuda::mr::device_accessible;
using cuda::mr::host_accessible;

#if CCCL_VERSION >= 3001000
static_assert(cuda::mr::synchronous_resource<pinalloc::cuda_resource>);
static_assert(cuda::mr::resource_with<pinalloc::cuda_resource, host_accessible, device_accessible>);
#else
static_assert(
	cuda::mr::async_resource_with<pinalloc::cuda_resource, host_accessible, device_accessible>);
#endif

#if CCCL_VERSION >= 3002000
#include <cuda/buffer>

/* Only compiled: a buffer needs more of the driver than the fake has. */
auto buffer_on(cuda::stream_ref stream)
{
	return cuda::make_buffer<int>(stream, pinalloc::cuda_resource{}, 100, cuda::no_init);
}

static_assert(cuda::std::is_same_v<decltype(buffer_on(cudaStream_t{})),
				   cuda::buffer<int, device_accessible, host_accessible>>);
#endif

static std::size_t held_bytes()
{
	pin_stats_t stats = {};

	stats.struct_size = sizeof(stats);
	pin_trim();
	pin_get_stats(&stats);
	return stats.held_bytes;
}

static bool refuses(pinalloc::cuda_resource resource, std::size_t size, const char *cause)
{
	try {
		resource.deallocate_sync(resource.allocate_sync(size), size);
	} catch (const std::bad_alloc &error) {
		return std::strstr(error.what(), cause) != nullptr;
	}
	return false;
}

int main()
{
	constexpr std::size_t size = 1 << 20;
	auto *control = static_cast<fake_cuda_control *>(dlsym(RTLD_DEFAULT, "fake_cuda_control"));
	pinalloc::cuda_resource resource;
	CUcontext context;
	CUdeviceptr device;

	assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
	assert(!cuMemAlloc(&device, size));
	void *on_zero = resource.allocate(0, 1 << 20);

	assert(pin_usable_size(on_zero) >= 1 << 20);
	pin_free(on_zero);
#if CCCL_VERSION >= 3001000
	cuda::mr::resource_ref<host_accessible, device_accessible> any(resource);
	void *block = any.allocate(cudaStream_t{}, size, 4096);
#else
	cuda::mr::async_resource_ref<host_accessible, device_accessible> any(resource);
	void *block = any.allocate_async(size, 4096, cudaStream_t{});
#endif
	/* It is compiled with per-thread default streams. */
	control->pause_stream(cudaStreamPerThread, true);
	assert(reinterpret_cast<std::uintptr_t>(block) % 4096 == 0);
	assert(!cuMemcpyHtoDAsync(device, block, size, nullptr));
#if CCCL_VERSION >= 3001000
	any.deallocate(cudaStream_t{}, block, size, 4096);
#else
	any.deallocate_async(block, size, 4096, cudaStream_t{});
#endif
	assert(held_bytes() == size);
	control->pause_stream(cudaStreamPerThread, false);
	assert(pin_wait_holds() == 0 && held_bytes() == 0);

	auto pageable = pinalloc::make_handle({ { PIN_ATK_PINNED, PIN_ATV_FALSE } });

	assert(pinalloc::cuda_resource(pageable.get()) != resource);
	assert(refuses(pinalloc::cuda_resource(pageable.get()), 100, "no CUDA device"));
	assert(refuses(resource, std::size_t{ 1 } << 44, "budget"));

	thrust::host_vector<double, pinalloc::thrust_allocator<double>> vector(10, 1.5);

	vector.resize(100000, 2.5);
	assert(pin_state(&vector.back()) == PIN_STATE_DEVICE && vector[9] + vector[10] == 4);
}
