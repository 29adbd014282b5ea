/* pinalloc-cuda.hpp - pinned memory for cuda::mr and Thrust.  It needs C++17 and CCCL.
 *
 * Before CCCL 3.1 cuda::mr is experimental: include this first, or define the macro below. */
#ifndef PINALLOC_CUDA_HPP
#define PINALLOC_CUDA_HPP

#include "pinalloc.hpp"

#include <cuda/std/version>

#if !defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE) && CCCL_VERSION < 3001000
#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#endif

#include <cuda/memory_resource>
#include <thrust/mr/allocator.h>
#include <thrust/mr/memory_resource.h>

namespace pinalloc
{

/* A stream-ordered resource whose blocks have one address on the host and on every CUDA device.
 * It does not own its pin_allocator_t. */
class cuda_resource
{
public:
	static constexpr std::size_t default_alignment = alignof(std::max_align_t);

#if CCCL_VERSION >= 3002000
	/* What cuda::make_buffer gives a buffer for which no property is named. */
	using default_queries =
		cuda::mr::properties_list<cuda::mr::device_accessible, cuda::mr::host_accessible>;
#endif

	constexpr cuda_resource() noexcept = default;

	constexpr explicit cuda_resource(pin_allocator_t *source) noexcept : handle_(source)
	{
	}

	/* Throws pinalloc::bad_alloc, also if a device could not use the block. */
	void *allocate_sync(std::size_t size, std::size_t alignment = default_alignment) const
	{
		void *block = detail::allocate(size, alignment, handle_);

		if (pin_device_pointer(block, "cuda") == block)
			return block;
		pin_free(block);
		throw bad_alloc(
			"no CUDA device can use the block at its address; see `pinalloc info`");
	}

	void deallocate_sync(void *block, std::size_t /* size */,
			     std::size_t /* alignment */ = default_alignment) const noexcept
	{
		pin_free(block);
	}

	/* A new block is nobody else's, so it is ready on every stream at once. */
	void *allocate(cuda::stream_ref /* stream */, std::size_t size,
		       std::size_t alignment = default_alignment) const
	{
		return allocate_sync(size, alignment);
	}

	void deallocate(cuda::stream_ref stream, void *block, std::size_t /* size */,
			std::size_t /* alignment */ = default_alignment) const noexcept
	{
		pin_free_after(block, "cuda", work_of(stream));
	}

	/* The same under their names of before CCCL 3.1.  A literal 0 for a stream ends up in the
	 * first, with the size for an alignment, and must not get less than that. */
	void *allocate(std::size_t size, std::size_t alignment = default_alignment) const
	{
		return allocate_sync(size != 0 ? size : alignment, alignment);
	}

	void deallocate(void *block, std::size_t size,
			std::size_t alignment = default_alignment) const noexcept
	{
		deallocate_sync(block, size, alignment);
	}

	void *allocate_async(std::size_t size, std::size_t alignment, cuda::stream_ref stream) const
	{
		return allocate(stream, size, alignment);
	}

	void deallocate_async(void *block, std::size_t size, std::size_t alignment,
			      cuda::stream_ref stream) const noexcept
	{
		deallocate(stream, block, size, alignment);
	}

	constexpr pin_allocator_t *handle() const noexcept
	{
		return handle_;
	}

	constexpr bool operator==(const cuda_resource &other) const noexcept
	{
		return handle_ == other.handle_;
	}

	constexpr bool operator!=(const cuda_resource &other) const noexcept
	{
		return handle_ != other.handle_;
	}

	friend constexpr void get_property(const cuda_resource &,
					   cuda::mr::host_accessible) noexcept
	{
	}

	friend constexpr void get_property(const cuda_resource &,
					   cuda::mr::device_accessible) noexcept
	{
	}

private:
	/* What a null stream means depends on how the caller is compiled. */
	static std::uintptr_t work_of(cuda::stream_ref stream) noexcept
	{
		cudaStream_t handle = stream.get();

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
		handle = handle != nullptr ? handle : cudaStreamPerThread;
#endif
		return reinterpret_cast<std::uintptr_t>(handle);
	}

	pin_allocator_t *handle_ = nullptr;
};

/* The same for Thrust's pools and allocators, which know no streams. */
class thrust_resource final : public thrust::mr::memory_resource<void *>
{
public:
	explicit thrust_resource(pin_allocator_t *source = nullptr) noexcept : resource_(source)
	{
	}

	void *do_allocate(std::size_t size, std::size_t alignment) override
	{
		return resource_.allocate_sync(size, alignment);
	}

	void do_deallocate(void *block, std::size_t size, std::size_t alignment) override
	{
		resource_.deallocate_sync(block, size, alignment);
	}

private:
	cuda_resource resource_;
};

/* thrust::host_vector<float, pinalloc::thrust_allocator<float>> */
template <class T>
using thrust_allocator = thrust::mr::stateless_resource_allocator<T, thrust_resource>;

} // namespace pinalloc

#endif
