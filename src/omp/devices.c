/* devices.c - pin in the runtime's own context, so that no GPU gets one for our sake alone.
 *
 * libgomp's contexts are not primary ones, and the driver shows them only to a thread that has them
 * current.  So a plugin that finds none asks here, and omp_target_alloc makes the right one
 * current: that of a device that the program has used, or else of its default device. */
#include "omp/devices.h"

#include "api/frontend.h"
#include "omp/exit.h"
#include "omp/llvm-table.h"
#include "omp/llvm.h"
#include "omp/runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { NONE = -1, VENDORS = 2 };

/* libgomp's devices, in the order of their numbers. */
struct numbering {
	struct vendor {
		const char *plugin;
		int acc_type;
		int count;
	} vendors[VENDORS];
};

/* Only hints, so relaxed. */
static _Atomic int used = NONE;
static _Atomic int chosen = NONE;
static atomic_bool have_we_started_one;
static atomic_bool has_told_openacc;

/* libgomp numbers by the order in which it has loaded its plugins. */
static struct numbering read_numbering(void)
{
	struct vendor cuda = { "cuda", ACC_DEVICE_NVIDIA,
			       REAL(acc_get_num_devices)(ACC_DEVICE_NVIDIA) };
	struct vendor hsa = { "hsa", ACC_DEVICE_RADEON,
			      REAL(acc_get_num_devices)(ACC_DEVICE_RADEON) };

	return pin_omp_is_loaded_before("plugin-gcn", "plugin-nvptx")
		       ? (struct numbering){ { hsa, cuda } }
		       : (struct numbering){ { cuda, hsa } };
}

static struct pin_omp_gpu gpu_of(int device)
{
	if (pin_omp_runtime_is_llvm())
		return pin_omp_llvm_gpu(device);
	struct numbering numbering = read_numbering();

	for (int i = 0; i < VENDORS; device -= numbering.vendors[i++].count)
		if (device < numbering.vendors[i].count)
			return (struct pin_omp_gpu){ numbering.vendors[i].plugin, device };
	return (struct pin_omp_gpu){ 0 };
}

static int count_devices(void)
{
	return pin_omp_has_seen_llvm() && pin_omp_runtime_is_llvm() ? pin_omp_llvm_device_count()
								    : REAL(omp_get_num_devices)();
}

static bool has_devices(void)
{
	return count_devices() > 0;
}

/* OpenACC's choice, as an OpenMP device. */
static int openacc_device(const struct numbering *numbering)
{
	int type = REAL(acc_get_device_type)();

	for (int i = 0, first = 0; i < VENDORS; first += numbering->vendors[i++].count)
		if (numbering->vendors[i].acc_type == type)
			return first + REAL(acc_get_device_num)(type);
	return NONE;
}

struct openacc_start {
	int ordinal;
	int type;
};

static void *set_openacc_device(void *arg)
{
	const struct openacc_start *start = arg;

	REAL(acc_set_device_num)(start->ordinal, start->type);
	return NULL;
}

/* OpenACC's first construct starts its device, and libgomp calls it fatal if OpenMP has.  The
 * thread that does this is taken to keep the context current, so it is not the caller's. */
static void start_for_openacc(struct openacc_start start)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, set_openacc_device, &start) == 0)
		pthread_join(thread, NULL);
	else
		set_openacc_device(&start);
}

/* LLVM's contexts are the primary ones, so it is enough that one is alive. */
static int start_llvms_device(const char *plugin)
{
	const int candidates[] = { pin_load(&used), pin_load(&chosen),
				   REAL(omp_get_default_device)() };

	for (size_t i = 0; i < PIN_COUNT_OF(candidates); i++)
		if (strcmp(pin_omp_llvm_gpu(candidates[i]).plugin ?: "", plugin) == 0)
			return 0;
	return ENODEV;
}

static int start_device(const char *plugin, int ordinal, int (*can_start)(int ordinal))
{
	int first = 0;

	if (!has_devices())
		return ENODEV;
	if (pin_omp_runtime_is_llvm())
		return start_llvms_device(plugin);
	struct numbering numbering = read_numbering();
	struct vendor vendor = numbering.vendors[0];

	if (strcmp(vendor.plugin, plugin) != 0) {
		first = vendor.count;
		vendor = numbering.vendors[1];
	}
	int openacc = openacc_device(&numbering);
	const int candidates[] = { pin_load(&used), ordinal < 0 ? NONE : first + ordinal,
				   pin_load(&chosen),
				   REAL(omp_get_default_device)()
					   ?: openacc > 0 ? openacc
							  : 0 };

	for (size_t i = 0; i < PIN_COUNT_OF(candidates) && strcmp(vendor.plugin, plugin) == 0;
	     i++) {
		int device = candidates[i];
		bool is_new = device != pin_load(&used);

		if (device < first || device >= first + vendor.count ||
		    (is_new && (!pin_omp_sees_exit_handlers() || !can_start(device - first))))
			continue;
		/* Only once: it would crash after libgomp's exit handler. */
		if (is_new && device == openacc && !atomic_exchange(&has_told_openacc, true))
			start_for_openacc(
				(struct openacc_start){ device - first, vendor.acc_type });
		if (is_new) {
			pin_store(&have_we_started_one, true);
			pin_omp_note_device_started();
		}
		void *byte = REAL(omp_target_alloc)(1, device);

		REAL(omp_target_free)(byte, device);
		return byte ? 0 : ENODEV;
	}
	return ENODEV;
}

static struct pin_runtime runtime = { .start_device = start_device, .has_devices = has_devices };

void pin_omp_devices_set_up(void)
{
	const char *offload =
		atomic_load(pin_core.runtime) ? NULL : secure_getenv("OMP_TARGET_OFFLOAD");

	if (offload && pin_slice_is(pin_slice_of(offload), "disabled"))
		atomic_store(&runtime.is_disabled, true);
	atomic_store(pin_core.runtime, &runtime);
	if (!atomic_load(&runtime.is_disabled))
		pin_omp_llvm_table_want();
}

/* With no device in the runtime, the numbers are pinalloc's, and the host's comes after them. */
uintptr_t pin_omp_device_trait(uintptr_t number)
{
	if (number == PIN_ATV_DEFAULT)
		return number;
	int total = count_devices();
	int known = pin_device_count();

	if (total <= 0 && number < (uintptr_t)known)
		return number;
	/* libomp alone knows the devices only if it comes before the offload library. */
	if (number == (uintptr_t)(total > 0 ? total : REAL(omp_get_initial_device)()))
		return PIN_ATV_DEFAULT;
	if (total <= 0 || number >= (uintptr_t)total)
		return total <= 0 ? number : PIN_OMP_NO_SUCH_DEVICE;
	struct pin_omp_gpu gpu = gpu_of((int)number);

	if (!gpu.plugin)
		return PIN_ATV_DEFAULT; /* host memory is all that it needs */
	int device = pin_core.target_find_device(gpu.plugin, gpu.ordinal);

	return device < 0 ? PIN_OMP_NO_SUCH_DEVICE : (uintptr_t)device;
}

void pin_omp_note_chosen(int device)
{
	pin_store(&chosen, device);
}

void pin_omp_note_used(int device)
{
	if (device == GOMP_DEFAULT_DEVICE)
		device = REAL(omp_get_default_device)();
	if (device < 0 || (pin_load(&used) != NONE && !atomic_load(&runtime.is_shut_down)) ||
	    device >= count_devices())
		return;
	pin_store(&used, device);
	pin_omp_resume();
}

void pin_omp_note_openacc(void)
{
	if (pin_omp_runtime_is_llvm())
		return;
	struct numbering numbering = read_numbering();
	int device = openacc_device(&numbering);

	if (device != NONE)
		pin_omp_note_used(device);
}

/* The trim also empties the thread caches, so each thread's next request comes by the slow way. */
void pin_omp_note_shutdown(bool is_certain)
{
	if (is_certain) {
		pin_store(&used, NONE);
		pin_store(&has_told_openacc, false);
		pin_store(&have_we_started_one, false);
	}
	if (atomic_load(pin_core.runtime) && has_devices()) {
		atomic_store(&runtime.is_shut_down, true);
		pin_trim();
	}
}

void pin_omp_resume(void)
{
	if (unlikely(atomic_load(&runtime.is_shut_down)) &&
	    atomic_exchange(&runtime.is_shut_down, false)) {
		pin_core.join(NULL);
		pin_omp_llvm_table_follow();
	}
}

bool pin_omp_have_we_started_one(void)
{
	return atomic_exchange(&have_we_started_one, false);
}
