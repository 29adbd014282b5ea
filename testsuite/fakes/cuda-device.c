/* cuda-device.c - the fake libcuda's start-up, devices and error names. */
#include "cuda-fake.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ATTRIBUTE_COUNT = 148, REJECTED = -2, PCI_ID_SIZE = 13 };
enum { HOST_NUMA_POOLS_SUPPORTED = 142, HOST_POOLS_SUPPORTED = 144 };

const struct fake_driver fake_driver = { .name = "cuda",
					 .prefix = "FAKE_CUDA_",
					 .general_error = CUDA_ERROR_UNKNOWN,
					 .on_shutdown = unmap_at_shutdown };

struct options options;
static int attributes[MAX_DEVICES][ATTRIBUTE_COUNT];
static bool is_initialized;
static pid_t init_failed_in;
static CUresult sticky_error;

static int shutters; /* threads that keep the others out */
static __thread bool is_shutter;

void wait_for_device(void)
{
	is_shutter = options.waits_shut_out;
	shutters += is_shutter;
	queue_drain(NULL);
	shutters -= is_shutter;
	is_shutter = false;
	fake_wake();
}

void take_time(const char *option)
{
	long milliseconds = fake_option(option, 0);

	if (milliseconds > 0)
		usleep(1000 * (useconds_t)milliseconds);
}

CUresult admit(enum needs needs)
{
	if (is_in_callback())
		fake_violation("a stream callback called the driver");
	while (shutters > 0 && !is_shutter)
		fake_wait();
	if (fake_is_shut_down())
		return CUDA_ERROR_DEINITIALIZED;
	if (!is_initialized)
		return CUDA_ERROR_NOT_INITIALIZED;
	return (needs & NEEDS_CONTEXT ? check_current_context() : 0)
		       ?: (needs & NEEDS_HEALTH ? sticky_error : 0)
		       ?: (needs & NEEDS_NO_CAPTURE ? check_no_capture() : 0);
}

static void read_attributes(CUdevice device)
{
	static const int defaults[ATTRIBUTE_COUNT] = {
		[0] = REJECTED,
		[CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
		[CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 108,
		[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
		[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
		[CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
		[CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
		[CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] = 1,
		[CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
		[CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED] = 1,
		[CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
		[HOST_NUMA_POOLS_SUPPORTED] = 1,
		[HOST_POOLS_SUPPORTED] = 1,
	};
	char name[48];

	for (int attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++) {
		snprintf(name, sizeof(name), "ATTRIBUTE_%d", attribute);
		long of_all = fake_option(name, defaults[attribute]);

		snprintf(name, sizeof(name), "ATTRIBUTE_%d_%d", attribute, device);
		attributes[device][attribute] = (int)fake_option(name, of_all);
	}
}

static void read_options(void)
{
	options = (struct options){
		.devices = (int)fake_option("DEVICES", 1),
		.max_pinned = (size_t)fake_option("MAX_PINNED", -1),
		.dontfork = fake_option("DONTFORK", 0),
		.shutdown_unmaps = fake_option("SHUTDOWN_UNMAPS", 0),
		.survive_reset = fake_option("SURVIVE_RESET", 0),
		.free_waits = fake_option("FREE_WAITS", 0),
		.unregister_waits = fake_option("UNREGISTER_WAITS", 0),
		.pin_waits = fake_option("PIN_WAITS", 0),
		.waits_shut_out = fake_option("WAITS_SHUT_OUT", 0),
		.early_host_copies = fake_option("EARLY_HOST_COPIES", 0),
		.query_sees_legacy = fake_option("QUERY_SEES_LEGACY", 0),
		.legacy_fails = fake_option("LEGACY_FAILS", 0),
		.blind_events = fake_option("BLIND_EVENTS", 0),
		.reuse_handles = fake_option("REUSE_HANDLES", 0),
		.page_conflicts = fake_option("PAGE_CONFLICTS", 0),
		.whole_pages = fake_option("WHOLE_PAGES", 0),
		.base_pointers_only = fake_option("BASE_POINTERS_ONLY", 0),
		.no_registration_ids = fake_option("NO_REGISTRATION_IDS", 0),
	};
	if (options.devices < 0 || options.devices > MAX_DEVICES)
		fake_violation("FAKE_CUDA_DEVICES must be from 0 to %d", MAX_DEVICES);
	for (CUdevice device = 0; device < options.devices; device++)
		read_attributes(device);
}

bool has_init_failed(void)
{
	return init_failed_in && !is_initialized;
}

#pragma weak cuLogsCurrent
static CUresult initialize(unsigned int flags)
{
	if (flags != 0)
		return CUDA_ERROR_INVALID_VALUE;
	if (is_initialized)
		return admit(NEEDS_NOTHING);
	if (cuLogsCurrent && has_init_failed() && init_failed_in != getpid())
		fake_violation(
			"cuInit was called in the child of a process in which it had failed");
	read_options();
	if (options.devices == 0) {
		init_failed_in = getpid();
		return CUDA_ERROR_NO_DEVICE;
	}
	take_time("INIT_MS");
	/* The real driver's device file, by which a child can tell that its parent had started.
	 * Only where a child may ask, since other tests look for descriptors that pinalloc leaves.
	 */
	if (fake_option("CHILD_ERROR", 0))
		memfd_create("nvidia-uvm", MFD_CLOEXEC);
	is_initialized = true;
	fake_mark_started();
	return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int flags)
{
	return FAKE_CALL(initialize(flags));
}

static CUresult name_error(CUresult error, const char **name)
{
#define AS_ENTRY(constant, value) { #constant, constant },
	static const struct {
		const char *name;
		int value;
	} constants[] = { CUDA_CONSTANTS(AS_ENTRY) CUDA_MORE_CONSTANTS(AS_ENTRY) };

	for (size_t i = 0; i < sizeof(constants) / sizeof(constants[0]); i++)
		if (constants[i].value == error && strstr(constants[i].name, "CUDA_"))
			return GIVE(name, constants[i].name);
	*name = NULL;
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
	return FAKE_CALL(name_error(error, name));
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	return FAKE_CALL(name_error(error, text));
}

CUresult check_device(CUdevice device)
{
	return device >= 0 && device < options.devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int attribute_of(CUdevice device, CUdevice_attribute attribute)
{
	return attribute >= 0 && attribute < ATTRIBUTE_COUNT ? attributes[device][attribute]
							     : REJECTED;
}

bool all_devices_have(CUdevice_attribute attribute)
{
	for (CUdevice device = 0; device < options.devices; device++)
		if (attribute_of(device, attribute) <= 0)
			return false;
	return true;
}

CUresult cuDriverGetVersion(int *version)
{
	return FAKE_CALL(GIVE(version, 12040));
}

CUresult cuDeviceGetCount(int *count)
{
	return CUDA_CALL(NEEDS_NOTHING, GIVE(count, options.devices));
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	return CUDA_CALL(NEEDS_NOTHING, check_device(ordinal) ?: GIVE(device, ordinal));
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	if (attribute_of(device, attribute) == REJECTED)
		return CUDA_ERROR_INVALID_VALUE;
	return GIVE(value, attribute_of(device, attribute));
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	return CUDA_CALL(NEEDS_NOTHING,
			 check_device(device) ?: get_attribute(value, attribute, device));
}

static CUresult get_name(char *name, int size, CUdevice device)
{
	if (!name || size <= 0)
		return CUDA_ERROR_INVALID_VALUE;
	snprintf(name, (size_t)size, "Fake CUDA device %d", device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	return CUDA_CALL(NEEDS_NOTHING, check_device(device) ?: get_name(name, size, device));
}

static CUresult get_bus_id(char *id, int size, CUdevice device)
{
	if (!id || size < PCI_ID_SIZE)
		return CUDA_ERROR_INVALID_VALUE;
	snprintf(id, (size_t)size, "FA4E:%02X:00.0", 0xA0 + device);
	if (fake_option("BLANK_BUS_ID", 0))
		id[0] = '\0';
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device)
{
	return CUDA_CALL(NEEDS_NOTHING, check_device(device) ?: get_bus_id(id, size, device));
}

/* A real driver exports these too, with other parameters or meanings. */
#define WRONG_VERSION(name)                                                        \
	FAKE_EXPORT CUresult name(void);                                           \
	CUresult name(void)                                                        \
	{                                                                          \
		fake_violation("%s is the wrong version of that function", #name); \
	}
WRONG_VERSION(cuMemHostGetDevicePointer)
WRONG_VERSION(cuCtxPushCurrent)
WRONG_VERSION(cuCtxPopCurrent)
WRONG_VERSION(cuStreamGetCtx_v2)
WRONG_VERSION(cuCtxGetDevice_v2)

static void fault(int error)
{
	fake_lock();
	sticky_error = error;
	queue_drop(NULL);
	fake_unlock();
}

FAKE_EXPORT const struct fake_cuda_control fake_cuda_control = {
	.pause_stream = pause_stream,
	.fault = fault,
	.primary_references = primary_references,
	.contexts_started = contexts_started,
	.live_contexts = live_contexts,
	.copies = copies,
	.live_events = live_events,
	.context_depth = context_depth,
	.new_green_context = new_green_context,
};
