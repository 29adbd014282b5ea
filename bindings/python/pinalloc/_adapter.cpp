/* _adapter.cpp - PyTorch's host allocator for CUDA and ROCm, over pinalloc.
 *
 * It stands in front of PyTorch's own allocator, and so hears of every non_blocking copy.  It holds
 * the memory that a copy uses, if that is pinalloc's.  Once told to, it also serves the requests.
 *
 * _adapter.py builds it for the PyTorch in use.  It needs no header of CUDA, ROCm or Python. */
#include "pinalloc.h"

#include <ATen/core/CachingHostAllocator.h>
#include <atomic>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <mutex>
#include <pthread.h>
#include <unordered_map>
#include <vector>

using StreamHandleOf = void *(const c10::Stream *stream);
using GetCaptureStatus = int(void *stream, int *status); /* CUDA's and HIP's alike */

extern "C" {
int Py_IsInitialized(void);
void *PyGILState_GetThisThreadState(void);
[[gnu::weak]] void *PyThreadState_GetUnchecked(void); /* from Python 3.13 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): that is its name before. */
[[gnu::weak]] void *_PyThreadState_UncheckedGet(void);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *thread);

[[gnu::visibility("default")]] bool pinalloc_torch_attach(const char *plugin,
							  StreamHandleOf *handle_of,
							  GetCaptureStatus *get_capture_status);
[[gnu::visibility("default")]] void pinalloc_torch_serve(pin_allocator_t *allocator);
}

namespace
{

constexpr size_t alignment = 256; /* that of the drivers' own allocations */

/* PyGILState_Check() always says yes once the process has had a second interpreter. */
bool has_gil()
{
	void *running = PyThreadState_GetUnchecked ? PyThreadState_GetUnchecked()
						   : _PyThreadState_UncheckedGet();

	return running && running == PyGILState_GetThisThreadState();
}

template <typename Call>
auto without_gil(Call call)
{
	void *thread = Py_IsInitialized() && has_gil() ? PyEval_SaveThread() : nullptr;
	auto result = call();

	if (thread)
		PyEval_RestoreThread(thread);
	return result;
}

/* A tensor's first copy on a stream is held at once, so that the block comes back as early as it
 * can.  Later copies cost no driver call: one hold covers them all when the tensor is freed. */
struct Use {
	c10::Stream stream;
	bool has_later_copies;
};

struct Block {
	size_t size;
	std::vector<Use> uses;
};

/* Brings a count up to a level that has been read off pinalloc. */
void follow(at::Stat &stat, uint64_t level)
{
	auto current = static_cast<uint64_t>(stat.current);

	if (level > current)
		stat.increase(level - current);
	else
		stat.decrease(current - level);
}

void add(at::Stat &sum, const at::Stat &part)
{
	sum.current += part.current;
	sum.peak += part.peak;
	sum.allocated += part.allocated;
	sum.freed += part.freed;
}

/* The one instance is never destroyed, as tensors may outlive every destructor. */
struct Adapter final : at::HostAllocator {
	static inline Adapter *instance;

	at::HostAllocator *previous = nullptr;
	std::string plugin;
	StreamHandleOf *handle_of = nullptr;
	GetCaptureStatus *get_capture_status = nullptr; /* null if it was not found */
	std::atomic<bool> is_serving = false;
	std::atomic<pin_allocator_t *> source = nullptr;

	std::mutex mutex; /* for all that follows; never held over a call of pinalloc's */
	std::unordered_map<void *, Block> blocks;
	at::Stat requests, requested_bytes, regions, pinned_bytes;
	uint64_t old_peak = 0; /* pinalloc's, when the peaks were reset */

	/* Returns whether pinalloc must have pinned more since its levels were read. */
	bool remember(void *block, size_t size)
	{
		std::lock_guard guard(mutex);

		blocks[block].size = size;
		requests.increase(1);
		requested_bytes.increase(size);
		return requested_bytes.current > pinned_bytes.current;
	}

	at::DataPtr allocate(size_t size) override
	{
		if (!is_serving || size == 0)
			return previous->allocate(size);
		void *block = pin_alloc_cached(alignment, size, source);

		if (!block)
			block = without_gil(
				[&] { return pin_aligned_alloc(alignment, size, source); });
		TORCH_CHECK_WITH(OutOfMemoryError, block, "pinalloc: ", pin_last_error());
		if (remember(block, size))
			read_levels();
		return { block, block, [](void *given) { instance->release(given); }, at::kCPU };
	}

	int try_to_hold(const void *address, c10::Stream stream) const
	{
		return pin_hold_device(address, plugin.c_str(),
				       reinterpret_cast<uintptr_t>(handle_of(&stream)));
	}

	/* Returns false if the memory is not pinalloc's.  Where no hold can be made, it waits. */
	bool hold(const void *address, c10::Stream stream) const
	{
		int code = try_to_hold(address, stream);

		if (code != 0 && code != ENOENT)
			stream.synchronize();
		return code != ENOENT;
	}

	/* Any thread may free.  A default stream is that of the thread's context, which recording
	 * an event makes the right one. */
	void hold_for_free(const void *block, c10::Stream stream) const
	{
		c10::DeviceGuard guard(stream.device());

		if (!handle_of(&stream))
			c10::Event(stream.device_type()).record(stream);
		hold(block, stream);
	}

	Block forget(void *block)
	{
		std::lock_guard guard(mutex);
		Block record = std::move(blocks.extract(block).mapped());

		requests.decrease(1);
		requested_bytes.decrease(record.size);
		return record;
	}

	void release(void *block)
	try {
		for (const Use &use : forget(block).uses)
			if (use.has_later_copies)
				hold_for_free(block, use.stream);
		pin_free(block);
	} catch (const c10::Error &) {
		/* The device has failed or is shutting down, so the block stays out of use. */
	}

	/* A default stream cannot capture. */
	bool may_be_capturing(c10::Stream stream) const
	{
		void *handle = handle_of(&stream);
		int status = 0;

		return handle && (!get_capture_status || get_capture_status(handle, &status) != 0 ||
				  status != 0);
	}

	/* Returns whether the hold can wait until the tensor is freed. */
	bool note_copy(void *block, c10::Stream stream)
	{
		std::lock_guard guard(mutex);
		auto found = blocks.find(block);

		if (found == blocks.end())
			return false;
		for (Use &use : found->second.uses)
			if (use.stream == stream)
				return use.has_later_copies = true;
		found->second.uses.push_back({ stream, false });
		return false;
	}

	/* A copy is done with memory that no device has pinned when its call returns.  But a
	 * segment reads as pageable for a moment after the driver has a piece.  A graph's hold
	 * cannot wait. */
	bool record_event(void *address, void *context, c10::Stream stream) override
	{
		pin_state_t state = pin_state(address);

		if (state == PIN_STATE_PAGEABLE)
			try_to_hold(address, stream);
		if (state != PIN_STATE_DEVICE)
			return previous->record_event(address, context, stream);
		return (note_copy(context, stream) && !may_be_capturing(stream)) ||
		       previous->record_event(address, context, stream) || hold(address, stream);
	}

	void copy_data(void *to, const void *from, size_t size) const override
	{
		default_copy_data(to, from, size);
	}

	void empty_cache() override
	{
		previous->empty_cache();
		if (!is_serving)
			return;
		read_levels();
		without_gil(pin_trim);
	}

	void read_levels()
	{
		pin_stats_t now = {};

		now.struct_size = sizeof(now);
		if (!is_serving || pin_get_stats(&now) != 0)
			return;
		std::lock_guard guard(mutex);

		if (now.peak_pinned_bytes > old_peak)
			follow(pinned_bytes, old_peak = now.peak_pinned_bytes);
		follow(pinned_bytes, now.pinned_bytes);
		follow(regions, now.regions);
	}

	at::HostStats get_stats() override
	{
		at::HostStats stats = previous->get_stats();

		read_levels();
		std::lock_guard guard(mutex);
#if PIN_TORCH_VERSION >= 210
		add(stats.active_requests, requests);
		add(stats.active_bytes, requested_bytes);
		add(stats.allocations, regions);
		add(stats.allocated_bytes, pinned_bytes);
#else
		add(stats.allocation, requests);
		add(stats.allocated_bytes, requested_bytes);
		add(stats.segment, regions);
		add(stats.reserved_bytes, pinned_bytes);
#endif
		stats.num_host_alloc += regions.allocated;
		stats.num_host_free += regions.freed;
		return stats;
	}

	void reset(void (at::Stat::*how)())
	{
		read_levels();
		std::lock_guard guard(mutex);

		for (at::Stat *stat : { &requests, &requested_bytes, &regions, &pinned_bytes })
			(stat->*how)();
	}

	void reset_accumulated_stats() override
	{
		previous->reset_accumulated_stats();
		reset(&at::Stat::reset_accumulated);
	}

	void reset_peak_stats() override
	{
		previous->reset_peak_stats();
		reset(&at::Stat::reset_peak);
	}

#if PIN_TORCH_VERSION >= 211
	void begin_allocate_to_pool(c10::MempoolId_t pool,
				    std::function<bool(c10::Stream)> filter) override
	{
		previous->begin_allocate_to_pool(pool, std::move(filter));
	}

	void end_allocate_to_pool(c10::MempoolId_t pool) override
	{
		previous->end_allocate_to_pool(pool);
	}

	void release_pool(c10::MempoolId_t pool) override
	{
		previous->release_pool(pool);
	}
#endif

#if PIN_TORCH_VERSION >= 214
	/* PyTorch's memory snapshots go on showing its own blocks, and show none of ours. */
	void record_history(bool is_on, c10::CachingDeviceAllocator::CreateContextFn recorder,
			    size_t most, c10::CachingDeviceAllocator::RecordContext when,
			    bool clears) override
	{
		previous->record_history(is_on, recorder, most, when, clears);
	}

	bool is_history_enabled() const override
	{
		return previous->is_history_enabled();
	}

	std::vector<at::HostSegmentInfo> get_segments() override
	{
		return previous->get_segments();
	}

	std::vector<c10::CachingDeviceAllocator::TraceEntry> get_traces() override
	{
		return previous->get_traces();
	}

	void record_external_register(void *start, size_t size) override
	{
		previous->record_external_register(start, size);
	}

	void record_external_unregister(void *start) override
	{
		previous->record_external_unregister(start);
	}
#endif
};

/* A child has none of its parent's copies, and must not call the driver. */
void resume_in_child()
{
	for (auto &entry : Adapter::instance->blocks)
		entry.second.uses.clear();
	Adapter::instance->mutex.unlock();
}

} // namespace

bool pinalloc_torch_attach(const char *plugin, StreamHandleOf *handle_of,
			   GetCaptureStatus *get_capture_status)
{
	at::HostAllocator *previous = at::getHostAllocator(at::kCUDA);

	if (!previous)
		return false;
	Adapter *adapter = Adapter::instance = new Adapter;

	adapter->previous = previous;
	adapter->plugin = plugin;
	adapter->handle_of = handle_of;
	adapter->get_capture_status = get_capture_status;
	pthread_atfork([] { Adapter::instance->mutex.lock(); },
		       [] { Adapter::instance->mutex.unlock(); }, resume_in_child);
	at::setHostAllocator(at::kCUDA, adapter, UINT8_MAX);
	return true;
}

void pinalloc_torch_serve(pin_allocator_t *allocator)
{
	Adapter::instance->source = allocator;
	Adapter::instance->is_serving = true;
}
