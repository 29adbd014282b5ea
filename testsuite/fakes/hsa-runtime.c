/* hsa-runtime.c - the fake HSA runtime's lifetime, status texts and controls. */
#include "hsa-driver.h"

#include <stdlib.h>

enum { INIT_ALLOCATIONS = 50 };

const struct fake_driver fake_driver = { .name = "hsa",
					 .prefix = "FAKE_HSA_",
					 .general_error = HSA_STATUS_ERROR };

struct runtime runtime;

static void read_options(void)
{
	runtime = (struct runtime){
		.generation = runtime.generation + 1,
		.gpu_count = (int)fake_option("GPUS", 1),
		.node_count = (int)fake_option("NODES", 1),
		.is_apu = fake_option("APU", 0),
		.shares_pools = fake_option("SHARED_POOLS", 0),
	};
}

static hsa_status_t acquire(void)
{
	/* The real one calls malloc even when it fails. */
	for (size_t i = 1; i <= INIT_ALLOCATIONS; i++) {
		void *volatile scratch = fake_new(i * i);

		free(scratch);
	}
	if (fake_is_shut_down())
		return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
	if (runtime.references == 0) {
		read_options();
		build_topology();
		fake_mark_started();
	}
	runtime.references++;
	fake_count_objects(1);
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_init(void)
{
	return (hsa_status_t)FAKE_CALL(acquire());
}

/* After the library's destructor, a runtime that is still open stays so. */
static hsa_status_t release(void)
{
	if (fake_is_shut_down())
		return HSA_STATUS_SUCCESS;
	if (runtime.references == 0)
		fake_violation("hsa_shut_down has no successful hsa_init to undo");
	fake_count_objects(-1);
	if (--runtime.references == 0) {
		drop_all_signals();
		drop_all_memory();
	}
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void)
{
	return (hsa_status_t)FAKE_CALL(release());
}

static hsa_status_t describe_status(hsa_status_t status, const char **text)
{
#define STATUS(name)                                                   \
	{                                                              \
		name, #name ": A sentence that explains it at length." \
	}
	static const struct {
		int status;
		const char *text;
	} texts[] = {
		STATUS(HSA_STATUS_SUCCESS),
		STATUS(HSA_STATUS_INFO_BREAK),
		STATUS(HSA_STATUS_ERROR),
		STATUS(HSA_STATUS_ERROR_INVALID_ARGUMENT),
		STATUS(HSA_STATUS_ERROR_INVALID_ALLOCATION),
		STATUS(HSA_STATUS_ERROR_INVALID_AGENT),
		STATUS(HSA_STATUS_ERROR_INVALID_SIGNAL),
		STATUS(HSA_STATUS_ERROR_INVALID_MEMORY_POOL),
		STATUS(HSA_STATUS_ERROR_OUT_OF_RESOURCES),
		STATUS(HSA_STATUS_ERROR_NOT_INITIALIZED),
		STATUS(HSA_STATUS_ERROR_REFCOUNT_OVERFLOW),
	};

	if (!runtime.references && fake_option("STRINGS_NEED_INIT", 0))
		return HSA_STATUS_ERROR_NOT_INITIALIZED;
	for (size_t i = 0; text && i < sizeof(texts) / sizeof(texts[0]); i++) {
		if (texts[i].status == (int)status) {
			*text = texts[i].text;
			return HSA_STATUS_SUCCESS;
		}
	}
	return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t hsa_status_string(hsa_status_t status, const char **text)
{
	return (hsa_status_t)FAKE_CALL(describe_status(status, text));
}

static hsa_status_t system_info(hsa_system_info_t attribute, uint16_t *value)
{
	if (!value || (attribute != HSA_SYSTEM_INFO_VERSION_MAJOR &&
		       attribute != HSA_SYSTEM_INFO_VERSION_MINOR))
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	*value = 1;
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value)
{
	return RUNTIME_CALL(system_info(attribute, value));
}

static long references(void)
{
	return FAKE_LOCKED(runtime.references);
}

static hsa_agent_t gpu(int ordinal)
{
	return FAKE_LOCKED(agent_handle(agent_of_kind(HSA_DEVICE_TYPE_GPU, ordinal)));
}

static void *resolve(int ordinal, const void *agent_address, size_t size)
{
	return FAKE_LOCKED(resolve_for_gpu(ordinal, agent_address, size));
}

static uint32_t pool_flags(const void *address)
{
	fake_lock();
	const struct fake_range *range = fake_range_overlapping(address, 1);
	uint32_t flags = range ? ((const struct pool *)range->owner)->flags : 0;

	fake_unlock();
	return flags;
}

FAKE_EXPORT const struct fake_hsa_control fake_hsa_control = {
	.references = references,
	.gpu = gpu,
	.pool_flags = pool_flags,
	.resolve = resolve,
};
