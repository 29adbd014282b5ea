/* direct.cpp - play the part of PyTorch's CUDA side, so that a CPU build can call the adapter.
 *
 * A stream's id is the fake driver's handle for it. */
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#define EXPORT extern "C" [[gnu::visibility("default")]]

namespace
{

/* It has no memory of its own. */
struct Previous final : at::HostAllocator {
	at::DataPtr allocate(size_t /*size*/) override
	{
		return {};
	}
	void copy_data(void * /*to*/, const void * /*from*/, size_t /*size*/) const override
	{
	}
	bool record_event(void * /*address*/, void * /*context*/, c10::Stream /*stream*/) override
	{
		return false;
	}
	void empty_cache() override
	{
	}
	at::HostStats get_stats() override
	{
		return {};
	}
	void reset_accumulated_stats() override
	{
	}
	void reset_peak_stats() override
	{
	}
#if PIN_TORCH_VERSION >= 211
	void begin_allocate_to_pool(c10::MempoolId_t /*pool*/,
				    std::function<bool(c10::Stream)> /*filter*/) override
	{
	}
	void end_allocate_to_pool(c10::MempoolId_t /*pool*/) override
	{
	}
	void release_pool(c10::MempoolId_t /*pool*/) override
	{
	}
#endif
};

at::DataPtr tensor;
bool is_capturing;

at::HostAllocator &allocator()
{
	return *at::getHostAllocator(at::kCUDA);
}

} // namespace

EXPORT void set_up()
{
	static auto *const previous = new Previous;

	at::setHostAllocator(at::kCUDA, previous);
	static c10::impl::NoOpDeviceGuardImpl<at::kCUDA> guard;
	static const c10::impl::DeviceGuardImplRegistrar devices(at::kCUDA, &guard);
}

EXPORT void *handle_of(const c10::Stream *stream)
{
	return reinterpret_cast<void *>(stream->id());
}

/* Frees the tensor before it. */
EXPORT void *replace_tensor(size_t size)
{
	tensor.clear();
	tensor = allocator().allocate(size);
	return tensor.get();
}

EXPORT bool note_copy(void *address, c10::StreamId stream)
{
	void *context = address == tensor.get() ? tensor.get_context() : nullptr;

	return allocator().record_event(address, context,
					c10::Stream(c10::Stream::UNSAFE, { at::kCUDA, 0 }, stream));
}

EXPORT void empty_cache()
{
	allocator().empty_cache();
}

EXPORT int64_t read_bytes(bool is_pinned)
{
	at::HostStats stats = allocator().get_stats();
#if PIN_TORCH_VERSION >= 210
	return (is_pinned ? stats.allocated_bytes : stats.active_bytes).current;
#else
	return (is_pinned ? stats.reserved_bytes : stats.allocated_bytes).current;
#endif
}

EXPORT int get_capture_status(void * /*stream*/, int *status)
{
	*status = is_capturing;
	return 0;
}

/* From 2.11, PyTorch also tells its allocator, and the default methods for that throw. */
EXPORT void set_capturing(bool is_on)
{
	is_capturing = is_on;
#if PIN_TORCH_VERSION >= 211
	if (is_on) {
		allocator().begin_allocate_to_pool({ 1, 0 }, nullptr);
	} else {
		allocator().end_allocate_to_pool({ 1, 0 });
		allocator().release_pool({ 1, 0 });
	}
#endif
}
