/* hsa-memory.c - the fake HSA runtime's allocations and locks.
 *
 * A range's owner is its pool, and its flags are the mask of the GPUs that have
 * it mapped.  Locking an identical range again adds an entry with the same
 * agent address. */
#include "hsa-driver.h"

#include <sys/mman.h>
#include <unistd.h>

enum { ALIAS_SHIFT = 48, ALIAS_COUNT = 255 };

static struct fake_range *allocation_at(const void *base)
{
	struct fake_range *range = fake_range_first();

	while (range && (range->base != base || range->kind == FAKE_REGISTERED))
		range = range->next;
	return range;
}

/* The shortest, if several locks start there. */
static struct fake_range *lock_at(const void *base)
{
	struct fake_range *found = NULL;

	for (struct fake_range *range = fake_range_first(); range; range = range->next)
		if (range->base == base && range->kind == FAKE_REGISTERED &&
		    (!found || range->length < found->length))
			found = range;
	return found;
}

static void *map_pool_pages(size_t size)
{
	int sharing = runtime.shares_pools ? MAP_SHARED : MAP_PRIVATE;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	if (!runtime.shares_pools)
		madvise(pages, size, MADV_DONTFORK);
	return pages;
}

static hsa_status_t allocate(const struct pool *pool, size_t size, uint32_t flags, void **result)
{
	size_t granule = (size_t)sysconf(_SC_PAGESIZE);

	if (!size || !result || flags)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	*result = result; /* undefined on failure, so not NULL */
	if (!pool)
		return (hsa_status_t)HSA_STATUS_ERROR_INVALID_MEMORY_POOL;
	if (pool->segment != HSA_AMD_SEGMENT_GLOBAL)
		return HSA_STATUS_ERROR_INVALID_ALLOCATION;
	size = (size + granule - 1) / granule * granule;
	void *pages = map_pool_pages(size);

	if (!pages)
		return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
	struct fake_range *range = fake_range_add(pages, size, FAKE_ALLOCATED);

	range->owner = (void *)pool;
	range->device_base = pages;
	*result = pages;
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags,
					  void **result)
{
	return RUNTIME_CALL(allocate(find_pool(pool), size, flags, result));
}

static void unmap(struct fake_range *range)
{
	void *base = range->base;
	size_t length = range->length;

	fake_range_remove(range);
	munmap(base, length);
}

static hsa_status_t free_allocation(void *base)
{
	struct fake_range *range = allocation_at(base);

	if (range)
		unmap(range);
	else if (base)
		fake_violation("hsa_amd_memory_pool_free(%p): no allocation starts there", base);
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_free(void *base)
{
	return RUNTIME_CALL(free_allocation(base));
}

void drop_all_memory(void)
{
	for (struct fake_range *range; (range = fake_range_first());) {
		if (range->kind == FAKE_REGISTERED)
			fake_violation("the runtime was shut down with %p still locked",
				       (void *)range->base);
		unmap(range);
	}
}

static hsa_status_t gpu_mask(const hsa_agent_t *handles, size_t count, uint64_t *mask)
{
	*mask = 0;
	for (size_t i = 0; i < count; i++) {
		const struct agent *agent = find_agent(handles[i]);

		if (!agent || agent->kind == HSA_DEVICE_TYPE_DSP)
			return HSA_STATUS_ERROR_INVALID_AGENT;
		if (agent->kind == HSA_DEVICE_TYPE_GPU)
			*mask |= UINT64_C(1) << agent->ordinal;
	}
	return HSA_STATUS_SUCCESS;
}

static hsa_status_t allow_access(uint32_t count, const hsa_agent_t *agents, const uint32_t *flags,
				 const void *base)
{
	struct fake_range *range = allocation_at(base);
	uint64_t mask;

	if (!count || !agents || flags || !base)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	if (!range)
		return HSA_STATUS_ERROR_INVALID_ALLOCATION;
	hsa_status_t status = gpu_mask(agents, count, &mask);

	if (!status)
		range->flags = mask;
	return status;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t count, const hsa_agent_t *agents,
					 const uint32_t *flags, const void *base)
{
	return RUNTIME_CALL(allow_access(count, agents, flags, base));
}

/* Not from the first page of an allocation. */
static bool can_lock(const void *base, size_t size)
{
	for (struct fake_range *range = fake_range_first(); range; range = range->next)
		if (range->kind != FAKE_REGISTERED &&
		    (uintptr_t)base - (uintptr_t)range->base < (size_t)sysconf(_SC_PAGESIZE))
			return false;
	return fake_can_pin(base, size, true);
}

/* Each lock gets an agent address at which the CPU would fault. */
static void *add_lock(void *base, size_t size, const struct pool *pool, uint64_t gpus)
{
	const struct fake_range *twin = lock_at(base);

	if (twin && twin->length != size)
		fake_violation("two locks of different lengths start at %p: unlock is ambiguous",
			       base);
	struct fake_range *range = fake_range_add(base, size, FAKE_REGISTERED);
	uintptr_t alias = (range->id % ALIAS_COUNT + 1) << ALIAS_SHIFT;

	range->owner = (void *)pool;
	range->flags = gpus;
	range->device_base = twin ? twin->device_base : (char *)((uintptr_t)base + alias);
	return range->device_base;
}

static bool locking_does_nothing(void)
{
	return runtime.is_apu || runtime.gpu_count == 0;
}

static hsa_status_t lock(void *base, size_t size, const hsa_agent_t *agents, int count,
			 const struct pool *pool, uint32_t flags, void **agent_base)
{
	uint64_t gpus = (UINT64_C(1) << runtime.gpu_count) - 1;

	if (!base || !size || !agent_base || flags || count < 0 || !agents != !count)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	if (!pool || pool->segment != HSA_AMD_SEGMENT_GLOBAL)
		return (hsa_status_t)HSA_STATUS_ERROR_INVALID_MEMORY_POOL;
	hsa_status_t status = agents ? gpu_mask(agents, (size_t)count, &gpus) : 0;

	if (status)
		return status;
	if (locking_does_nothing()) {
		*agent_base = base;
		return HSA_STATUS_SUCCESS;
	}
	if (!can_lock(base, size))
		return HSA_STATUS_ERROR;
	*agent_base = add_lock(base, size, pool, gpus);
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void *base, size_t size, hsa_agent_t *agents, int count,
					 hsa_amd_memory_pool_t pool, uint32_t flags,
					 void **agent_base)
{
	return RUNTIME_CALL(lock(base, size, agents, count, find_pool(pool), flags, agent_base));
}

static const struct pool *default_lock_pool(void)
{
	return pool_with_flags(agent_of_kind(HSA_DEVICE_TYPE_CPU, 0),
			       runtime.is_apu ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
					      : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
}

hsa_status_t hsa_amd_memory_lock(void *base, size_t size, hsa_agent_t *agents, int count,
				 void **agent_base)
{
	return RUNTIME_CALL(lock(base, size, agents, count, default_lock_pool(), 0, agent_base));
}

static hsa_status_t unlock(void *base)
{
	struct fake_range *range = lock_at(base);

	if (range)
		fake_range_remove(range);
	else if (!locking_does_nothing())
		fake_violation("hsa_amd_memory_unlock(%p): no lock starts at that host address",
			       base);
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_unlock(void *base)
{
	return RUNTIME_CALL(unlock(base));
}

/* Of the ranges that hold the address, the one that starts last. */
static const struct fake_range *visible_range(const void *address)
{
	const struct fake_range *found = NULL;

	for (const struct fake_range *range = fake_range_first(); range; range = range->next)
		if (fake_range_contains(range, address, 1) && (!found || range->base > found->base))
			found = range;
	return found;
}

static hsa_status_t list_gpus(uint64_t mask, void *(*alloc)(size_t), uint32_t *count,
			      hsa_agent_t **agents)
{
	*agents = alloc(MAX_AGENTS * sizeof(**agents));
	if (!*agents)
		return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
	*count = 0;
	for (int gpu = 0; gpu < runtime.gpu_count; gpu++)
		if (mask >> gpu & 1)
			(*agents)[(*count)++] =
				agent_handle(agent_of_kind(HSA_DEVICE_TYPE_GPU, gpu));
	return HSA_STATUS_SUCCESS;
}

static hsa_status_t pointer_info(const void *address, hsa_amd_pointer_info_t *info,
				 void *(*alloc)(size_t), uint32_t *count, hsa_agent_t **agents)
{
	const struct fake_range *range = visible_range(address);

	if (!address || !info)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	if (info->size != sizeof(*info))
		fake_violation("hsa_amd_pointer_info: info.size was not set");
	*info = (hsa_amd_pointer_info_t){ .size = sizeof(*info) };
	if (range) {
		const struct pool *pool = range->owner;

		info->type = range->kind == FAKE_REGISTERED ? HSA_EXT_POINTER_TYPE_LOCKED
							    : HSA_EXT_POINTER_TYPE_HSA;
		info->agentBaseAddress = range->device_base;
		info->hostBaseAddress = range->base;
		info->sizeInBytes = range->length;
		info->agentOwner = agent_handle(pool->owner);
		info->global_flags = pool->flags;
	}
	if (!alloc || !count || !agents)
		return HSA_STATUS_SUCCESS;
	return list_gpus(range ? range->flags : 0, alloc, count, agents);
}

hsa_status_t hsa_amd_pointer_info(const void *address, hsa_amd_pointer_info_t *info,
				  void *(*alloc)(size_t), uint32_t *count, hsa_agent_t **agents)
{
	return RUNTIME_CALL(pointer_info(address, info, alloc, count, agents));
}

void *resolve_for_gpu(int ordinal, const void *agent_address, size_t size)
{
	if (runtime.is_apu)
		return (void *)agent_address;
	for (const struct fake_range *range = fake_range_first(); range; range = range->next) {
		size_t offset = (uintptr_t)agent_address - (uintptr_t)range->device_base;

		if (offset < range->length && size <= range->length - offset &&
		    (range->flags >> ordinal & 1))
			return range->base + offset;
	}
	return NULL;
}
