/* hsa-runtime.c - the fake HSA runtime's lifetime, status texts and controls. */
#include "hsa-driver.h"

#include <stdlib.h>

#define DEFAULT_LIMIT (64L << 30)

enum { INIT_ALLOCATIONS = 50 };

const struct fake_driver fake_driver = { .name = "hsa",
					 .prefix = "FAKE_HSA_",
					 .general_error = HSA_STATUS_ERROR };

struct runtime runtime;

static void read_options(void)
{
	runtime = (struct runtime){
		.generation = runtime.generation + 1,
		.version = fake_option("VERSION", 6),
		.gpu_count = (int)fake_option("GPUS", 1),
		.node_count = (int)fake_option("NODES", 1),
		.has_svm = fake_option("SVM", 0),
		.is_apu = fake_option("APU", 0),
		.locks_read_only = fake_option("LOCK_READ_ONLY", 0),
		.locks_shared = fake_option("LOCK_SHARED", 1),
		.fork = (enum fake_hsa_fork)fake_option("FORK", FAKE_HSA_FORK_ABSENT),
		.max_allocation = (size_t)fake_option("MAX_ALLOCATION", DEFAULT_LIMIT),
		.max_mapped = (size_t)fake_option("MAX_MAPPED", DEFAULT_LIMIT),
	};
}

static hsa_status_t acquire(void)
{
	/* The real one calls malloc even when it fails. */
	for (size_t i = 1; i <= INIT_ALLOCATIONS; i++) {
		void *volatile scratch = fake_new(i * i);

		free(scratch);
	}
	if (fake_is_shut_down() || fake_option("NO_KFD", 0))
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

static hsa_agent_t handle_of_kind(hsa_device_type_t kind, int ordinal)
{
	return FAKE_LOCKED(agent_handle(agent_of_kind(kind, ordinal)));
}

static hsa_agent_t gpu(int ordinal)
{
	return handle_of_kind(HSA_DEVICE_TYPE_GPU, ordinal);
}

static hsa_agent_t cpu(int node)
{
	return handle_of_kind(HSA_DEVICE_TYPE_CPU, node);
}

static hsa_amd_memory_pool_t pool(hsa_agent_t agent, uint32_t flags)
{
	return FAKE_LOCKED(pool_handle(pool_with_flags(find_agent(agent), flags)));
}

static void *resolve(int ordinal, const void *agent_address, size_t size)
{
	return FAKE_LOCKED(resolve_for_gpu(ordinal, agent_address, size));
}

static bool describe(const void *address, struct fake_hsa_memory *memory)
{
	fake_lock();
	const struct fake_range *range = fake_range_overlapping(address, 1);

	if (range) {
		const struct pool *home = range->owner;

		*memory = (struct fake_hsa_memory){ .is_locked = range->kind == FAKE_REGISTERED,
						    .pool_flags = home->flags,
						    .node = home->owner->ordinal };
	}
	fake_unlock();
	return range != NULL;
}

FAKE_EXPORT const struct fake_hsa_control fake_hsa_control = {
	.references = references,
	.gpu = gpu,
	.cpu = cpu,
	.pool = pool,
	.resolve = resolve,
	.describe = describe,
};
