/* llvm-table.c - a plugin that registers with llvm_omp_target_lock_mem. */
#include "omp/llvm-table.h"

#include "api/frontend.h"
#include "base/mutex.h"
#include "omp/gpus.h"
#include "omp/llvm.h"
#include "omp/runtime.h"

#include <string.h>
#include <unistd.h>

#define NAME "llvm"

static atomic_bool is_wanted;

/* A thread that finds the plugin half attached must wait.  LLVM miscounts an entry that is made
 * while the program has a block of it mapped. */
static struct pin_mutex mutex = PIN_MUTEX_INITIALIZER;

/* Written under the mutex. */
static _Atomic uint64_t told_devices; /* a bit for each; 0 while the plugin is not attached */
static _Atomic pid_t told_in;

static const struct pin_host *host;

/* The range has a lead, and so is the very one that the HSA plugin has locked.  ROCr counts that.
 */
static int start(void *unused, const struct pin_host *given, struct pin_offer *offer)
{
	(void)unused;
	host = given;
	offer->flags |= PIN_OFFER_NO_DEVICES | PIN_OFFER_NEEDS_LEAD | PIN_OFFER_HEAP_ON_REQUEST |
			PIN_OFFER_ONLY_BLOCKS;
	return 0;
}

static char *first_byte(const struct pin_range *range)
{
	return (char *)range->base + (range->flags & PIN_RANGE_NO_LEAD ? 1 : 0);
}

static int unregister_range(void *unused, struct pin_range *range)
{
	(void)unused;
	for (; range->cookie[0]; range->cookie[0] &= range->cookie[0] - 1) {
		int device = __builtin_ctzll(range->cookie[0]);
		uint64_t begin = host->call_begin();

		REAL(llvm_omp_target_unlock_mem)(first_byte(range), device);
		host->call_end(begin, NAME, "llvm_omp_target_unlock_mem", 0, "%p, %d", range->base,
			       device);
	}
	return 0;
}

/* The first cookie has a bit for each device whose table has the range. */
static int register_range(void *unused, struct pin_range *range)
{
	char *first = first_byte(range);
	size_t skipped = (size_t)(first - (char *)range->base);

	for (uint64_t rest = atomic_load(&told_devices); rest; rest &= rest - 1) {
		int device = __builtin_ctzll(rest);
		uint64_t begin = host->call_begin();
		char *seen_at =
			REAL(llvm_omp_target_lock_mem)(first, range->length - skipped, device);

		host->call_end(begin, NAME, "llvm_omp_target_lock_mem", !seen_at, "%p, %zu, %d",
			       range->base, range->length, device);
		if (!seen_at) {
			unregister_range(unused, range);
			return host->fail(EIO, "llvm_omp_target_lock_mem failed on device %d",
					  device);
		}
		range->cookie[0] |= UINT64_C(1) << device;
		range->device_base = seen_at - skipped;
	}
	if (range->device_base == range->base)
		pin_omp_hsa_make_coherent(range->base, range->length);
	return 0;
}

/* LLVM 19 passes the device's number to its AMDGPU plugin as if it were that plugin's own.  So a
 * device is told only if the plugin has a GPU of that number too, or the call would crash. */
static uint64_t find_devices_to_tell(void)
{
	uint64_t devices = 0;
	uint64_t ordinals = 0;
	int count = pin_omp_llvm_device_count();

	if (count == 0 || !pin_omp_has_hsa() || !REAL_IF_FOUND(llvm_omp_target_lock_mem))
		return 0;
	for (int device = 0; device < count; device++) {
		struct pin_omp_gpu gpu = pin_omp_llvm_gpu(device);

		if (gpu.plugin && strcmp(gpu.plugin, "hsa") == 0 &&
		    gpu.ordinal < PIN_OMP_MOST_DEVICES) {
			devices |= UINT64_C(1) << device;
			ordinals |= UINT64_C(1) << gpu.ordinal;
		}
	}
	return devices & ordinals;
}

static void attach_for(uint64_t devices) PIN_REQUIRES(mutex)
{
	static const struct pin_plugin plugin = { .abi = PIN_PLUGIN_ABI,
						  .size = sizeof(plugin),
						  .name = NAME,
						  .start = start,
						  .register_range = register_range,
						  .unregister_range = unregister_range,
						  .flags = PIN_PLUGIN_SELF_CONTAINED };

	if (devices == atomic_load(&told_devices))
		return;
	if (atomic_load(&told_devices))
		pin_detach_plugin(NAME);
	atomic_store(&told_devices, devices);
	if (devices && pin_attach_plugin(&plugin, NULL) != 0) {
		atomic_store(&told_devices, 0);
		pin_warn("%s; LLVM will stage its copies of pinned blocks", pin_last_error());
	}
}

/* A forked child has no plugin, and cannot use its parent's devices. */
static void tell(uint64_t devices)
{
	pid_t told = atomic_load(&told_in);

	if (told ? told != getpid() : devices == 0)
		return;
	/* The last module is dropped before its thread reads told_in.  So either that thread comes
	 * here to detach, or this one sees that the module has gone. */
	atomic_store(&told_in, getpid());
	PIN_MUTEX_GUARD(&mutex);
	attach_for(pin_omp_llvm_has_modules() ? devices : 0);
}

void pin_omp_llvm_table_follow(void)
{
	if (!atomic_load(&is_wanted) || !pin_omp_llvm_enter())
		return;
	tell(find_devices_to_tell());
	pin_omp_llvm_leave();
}

void pin_omp_llvm_table_want(void)
{
	atomic_store(&is_wanted, true);
	pin_omp_llvm_table_follow();
}

void pin_omp_llvm_table_leave(void)
{
	tell(0);
}
