/* memory.c - allocate and lock fine-grained host memory for all GPUs. */
#include "rocr.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DISCARD_ATTEMPTS = 3 };

static int wanted_node(const struct rocr *rocr, const struct pin_range *range)
{
	unsigned int node;

	if (range->node >= 0)
		return range->node;
	if (range->device >= 0 && range->device < rocr->gpus.count &&
	    rocr->gpu_nodes[range->device] >= 0)
		return rocr->gpu_nodes[range->device];
	/* Where first touch would put the pages. */
	return syscall(SYS_getcpu, NULL, &node, NULL) == 0 ? (int)node : -1;
}

static hsa_amd_memory_pool_t pool_for(const struct rocr *rocr, const struct pin_range *range)
{
	int node = wanted_node(rocr, range);

	for (int i = 0; i < rocr->pool_count; i++)
		if (rocr->pools[i].node == node)
			return rocr->pools[i].handle;
	return rocr->pools[0].handle;
}

static int open_to_all_gpus(const struct rocr *rocr, void *allocation)
{
	return ROCR_TRY(rocr, hsa_amd_agents_allow_access,
			((uint32_t)rocr->gpus.count, rocr->gpus.items, NULL, allocation),
			"%d GPUs, %p", rocr->gpus.count, allocation);
}

static hsa_status_t free_allocation(const struct rocr *rocr, void *base)
{
	return ROCR_CALL(rocr, hsa_amd_memory_pool_free, (base), "%p", base);
}

/* The host never hears of this allocation, so nobody else can try again. */
static void discard(const struct rocr *rocr, void *base, size_t length)
{
	for (int attempt = 0; attempt < DISCARD_ATTEMPTS; attempt++)
		if (free_allocation(rocr, base) == HSA_STATUS_SUCCESS)
			return;
	rocr->host->warn("the HSA runtime would not take back %zu unusable bytes", length);
}

int rocr_allocate(void *user_data, struct pin_range *range)
{
	const struct rocr *rocr = user_data;
	hsa_amd_memory_pool_t pool = pool_for(rocr, range);
	void *base = NULL;
	hsa_status_t status =
		ROCR_CALL(rocr, hsa_amd_memory_pool_allocate, (pool, range->length, 0, &base),
			  "%#" PRIx64 ", %zu", pool.handle, range->length);

	if (status == HSA_STATUS_ERROR_INVALID_ALLOCATION) /* larger than the pool allows */
		return rocr_fail(rocr, ENOMEM, "hsa_amd_memory_pool_allocate", status);
	if (status != HSA_STATUS_SUCCESS)
		return rocr_check(rocr, "hsa_amd_memory_pool_allocate", status);

	/* A new allocation is mapped to no GPU. */
	int error = open_to_all_gpus(rocr, base);

	if (error)
		discard(rocr, base, range->length);
	else
		range->base = base;
	return error;
}

/* A runtime that someone has shut down under us holds nothing any more. */
static int check_undo(const struct rocr *rocr, const char *function, hsa_status_t status)
{
	return status == HSA_STATUS_ERROR_NOT_INITIALIZED ? 0 : rocr_check(rocr, function, status);
}

int rocr_release(void *user_data, struct pin_range *range)
{
	return check_undo(user_data, "hsa_amd_memory_pool_free",
			  free_allocation(user_data, range->base));
}

/* hsa_amd_memory_lock() would make the memory coarse-grained. */
static int lock_range(const struct rocr *rocr, struct pin_range *range)
{
	hsa_amd_memory_pool_t pool = pool_for(rocr, range);
	void *agent_base = NULL;
	hsa_status_t status = ROCR_CALL(rocr, hsa_amd_memory_lock_to_pool,
					(range->base, range->length, rocr->gpus.items,
					 rocr->gpus.count, pool, 0, &agent_base),
					"%p, %zu, %d GPUs, %#" PRIx64, range->base, range->length,
					rocr->gpus.count, pool.handle);

	if (status == HSA_STATUS_ERROR && (range->flags & PIN_RANGE_READ_ONLY))
		return rocr_fail(rocr, ENOTSUP, "hsa_amd_memory_lock_to_pool of read-only memory",
				 status);
	if (status == HSA_STATUS_SUCCESS)
		range->device_base = agent_base;
	return rocr_check(rocr, "hsa_amd_memory_lock_to_pool", status);
}

static bool is_gpu(const struct rocr *rocr, hsa_agent_t agent)
{
	for (int i = 0; i < rocr->gpus.count; i++)
		if (rocr->gpus.items[i].handle == agent.handle)
			return true;
	return false;
}

static int count_gpus_with_access(const struct rocr *rocr, void *address, int *gpu_count)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };
	hsa_agent_t *agents = NULL;
	uint32_t count = 0;
	int error = ROCR_TRY(rocr, hsa_amd_pointer_info, (address, &info, malloc, &count, &agents),
			     "%p, with agents", address);

	*gpu_count = 0;
	for (uint32_t i = 0; !error && i < count; i++)
		*gpu_count += is_gpu(rocr, agents[i]);
	free(agents);
	return error;
}

/* An allocation can be opened to more GPUs, which takes nothing from its owner.  A lock cannot. */
static int borrow(const struct rocr *rocr, struct pin_range *range,
		  const hsa_amd_pointer_info_t *known)
{
	int gpu_count;
	int error = count_gpus_with_access(rocr, range->base, &gpu_count);

	if (!error && gpu_count < rocr->gpus.count)
		error = known->type == HSA_EXT_POINTER_TYPE_HSA
				? open_to_all_gpus(rocr, known->hostBaseAddress)
				: rocr->host->fail(EEXIST, "it is locked for only %d of %d GPUs",
						   gpu_count, rocr->gpus.count);
	if (error)
		return error;
	range->flags |= PIN_RANGE_BORROWED;
	range->device_base = (char *)known->agentBaseAddress +
			     ((char *)range->base - (char *)known->hostBaseAddress);
	return 0;
}

/* A runtime that locks through shared virtual memory reports its locks as unknown.  Locking
 * again is right there, because its unlock undoes nothing. */
int rocr_register(void *user_data, struct pin_range *range)
{
	const struct rocr *rocr = user_data;
	hsa_amd_pointer_info_t known = { .size = sizeof(known) };
	int error = ROCR_TRY(rocr, hsa_amd_pointer_info, (range->base, &known, NULL, NULL, NULL),
			     "%p", range->base);

	if (error)
		return error;
	if (known.type == HSA_EXT_POINTER_TYPE_UNKNOWN)
		return lock_range(rocr, range);
	bool is_lock = known.type == HSA_EXT_POINTER_TYPE_LOCKED;

	if (!is_lock && (known.type != HSA_EXT_POINTER_TYPE_HSA || is_gpu(rocr, known.agentOwner)))
		return rocr->host->fail(ENOTSUP, "it is a GPU's memory, not the host's");
	size_t offset = (uintptr_t)range->base - (uintptr_t)known.hostBaseAddress;
	bool is_covered = offset < known.sizeInBytes && range->length <= known.sizeInBytes - offset;

	/* A lock on malloc's memory may last for just one copy. */
	if (is_covered && !(range->flags & PIN_RANGE_PASSIVE))
		return borrow(rocr, range, &known);
	/* Locks may overlap, but unlocking names one by its start alone. */
	if (is_lock && offset != 0)
		return lock_range(rocr, range);
	return rocr->host->fail(EEXIST, "it overlaps the HSA %s of %zu bytes at %p",
				is_lock ? "lock" : "allocation", known.sizeInBytes,
				known.hostBaseAddress);
}

int rocr_unregister(void *user_data, struct pin_range *range)
{
	const struct rocr *rocr = user_data;

	if (range->flags & PIN_RANGE_BORROWED)
		return 0;
	return check_undo(rocr, "hsa_amd_memory_unlock",
			  ROCR_CALL(rocr, hsa_amd_memory_unlock, (range->base), "%p", range->base));
}
