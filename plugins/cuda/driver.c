/* driver.c - load libcuda, learn what its devices can do, and word its errors. */
#include "driver.h"

#include <errno.h>

#define SYMBOL(name, parameters) { #name, offsetof(struct cuda_driver, name), false },
#define NEWER_SYMBOL(name, parameters) { #name, offsetof(struct cuda_driver, name), true },
/* clang-format off */
#define ALL_SYMBOLS \
	CUDA_FUNCTIONS(SYMBOL) \
	CUDA_NEWER_FUNCTIONS(NEWER_SYMBOL) \
	CUDA_USER_OBJECT_FUNCTIONS(NEWER_SYMBOL) \
	CUDA_CAPTURE_INFO_FUNCTION(NEWER_SYMBOL) \
	NEWER_SYMBOL(cuLogsCurrent, )
/* clang-format on */
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct cuda_driver cuda;

int cuda_load(const struct pin_host *host, bool is_joining)
{
	static const struct plugin_symbol symbols[] = { ALL_SYMBOLS };
	static bool is_loaded;

	cuda.host = host;
	if (is_loaded)
		return 0;
	int error = plugin_load_driver(host, "libcuda.so.1", is_joining, symbols, COUNT(symbols),
				       &cuda);

	is_loaded = error == 0;
	return error;
}

int cuda_fail(int error, struct cuda_status status)
{
	const char *name = NULL;

	/* The stub has no names to give. */
	if (status.code == CUDA_ERROR_STUB_LIBRARY)
		name = "libcuda.so.1 is the toolkit's stub, not a driver";
	else if (CALL(cuGetErrorName, (status.code, &name), "%d", status.code).code || !name)
		name = "an unnamed error";
	return cuda.host->fail(error, "%s: %s (%d)", status.function, name, status.code);
}

struct cuda_status cuda_count_devices(void)
{
	return CALL(cuDeviceGetCount, (&cuda.device_count), "-> %d", cuda.device_count);
}

struct cuda_status cuda_exchange_capture_mode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode wanted = *mode;

	return CALL(cuThreadExchangeStreamCaptureMode, (mode), "%d -> %d", wanted, *mode);
}

struct cuda_status cuda_get_device(int ordinal, CUdevice *device)
{
	return CALL(cuDeviceGet, (device, ordinal), "ordinal %d", ordinal);
}

struct cuda_status cuda_get_attribute(CUdevice device, CUdevice_attribute attribute, int *value)
{
	return CALL(cuDeviceGetAttribute, (value, attribute, device), "attribute %d of device %d",
		    attribute, device);
}

/* Counts the devices whose attribute has the value.  An old driver rejects a
 * newer attribute, which counts as no. */
static struct cuda_status count_devices(CUdevice_attribute attribute, int wanted, int *count)
{
	*count = 0;
	for (int ordinal = 0; ordinal < cuda.device_count; ordinal++) {
		CUdevice device = 0;
		int value = -1;
		struct cuda_status status = cuda_get_device(ordinal, &device);

		if (!status.code)
			status = cuda_get_attribute(device, attribute, &value);
		if (status.code && status.code != CUDA_ERROR_INVALID_VALUE)
			return status;
		*count += value == wanted;
	}
	return CUDA_OK;
}

int cuda_survey_devices(struct pin_offer *offer)
{
	int prohibited = 0;
	int unified = 0;
	int registering = 0;
	int sharing = 0;
	int paging = 0;
	const struct {
		CUdevice_attribute attribute;
		int value;
		int *count;
	} questions[] = {
		{ CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_PROHIBITED, &prohibited },
		{ CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1, &unified },
		{ CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1, &registering },
		{ CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1, &sharing },
		{ CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 1, &paging },
	};
	struct cuda_status status = cuda_count_devices();

	for (size_t i = 0; !status.code && i < COUNT(questions); i++)
		status = count_devices(questions[i].attribute, questions[i].value,
				       questions[i].count);
	if (status.code)
		return cuda_fail(EIO, status);
	if (prohibited == cuda.device_count)
		return cuda.host->fail(ENODEV, "none of the %d CUDA devices allows a context",
				       cuda.device_count);
	if (unified < cuda.device_count)
		return cuda.host->fail(ENODEV, "a CUDA device lacks unified addressing");
	cuda.shares_host_address = sharing == cuda.device_count;
	offer->device_count = cuda.device_count;
	offer->flags = PIN_OFFER_ALLOCATE | PIN_OFFER_HEAP_ON_REQUEST;
	if (registering == cuda.device_count)
		offer->flags |= PIN_OFFER_REGISTER;
	/* Otherwise a kernel could not use a block's own address. */
	if (registering == cuda.device_count && cuda.shares_host_address)
		offer->flags |= PIN_OFFER_PREFER_REGISTER;
	/* For a device that follows the host's page tables, the driver only faults pages in. */
	if (paging > 0)
		offer->flags |= PIN_OFFER_NEEDS_LOCK;
	/* The kernel module of CUDA 12 uses pin_user_pages, but older ones may not. */
	if (!cuda.cuCtxGetId)
		offer->flags |= PIN_OFFER_NEEDS_FORK_GUARD;
	return 0;
}

static int nearest_node(CUdevice device)
{
	char address[32] = "";
	int node = -1;

	if (!cuda_get_attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, &node).code && node >= 0)
		return node;
	struct cuda_status status =
		CALL(cuDeviceGetPCIBusId, (address, sizeof(address) - 1, device), "device %d -> %s",
		     device, address);

	return status.code ? -1 : plugin_pci_node(address);
}

int cuda_describe_device(void *user_data, int ordinal, struct pin_plugin_device *description)
{
	CUdevice device = 0;
	struct cuda_status status = cuda_get_device(ordinal, &device);

	(void)user_data;
	if (status.code)
		return cuda_fail(EIO, status);
	description->node = nearest_node(device);
	/* A device with the preset name is still of use. */
	(void)CALL(cuDeviceGetName, (description->name, sizeof(description->name), device),
		   "device %d", device);
	return 0;
}

struct cuda_status cuda_find_buffer(const void *address, struct cuda_buffer *buffer)
{
	unsigned int type = 0;
	CUpointer_attribute attributes[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					     CU_POINTER_ATTRIBUTE_BUFFER_ID,
					     CU_POINTER_ATTRIBUTE_RANGE_START_ADDR };
	void *values[] = { &type, &buffer->id, &buffer->start };

	*buffer = (struct cuda_buffer){ 0 };
	struct cuda_status status =
		CALL(cuPointerGetAttributes,
		     (COUNT(attributes), attributes, values, (uintptr_t)address), "%p", address);

	buffer->is_pinned = !status.code && type == CU_MEMORYTYPE_HOST;
	return status;
}
