/* memory.c - allocate and lock fine-grained host memory for all GPUs.
 *
 * ROCr counts identical locks, but two that begin at one address and differ in length can never be
 * ended.  The program and HIP may lock any block, so no block begins where a lock of ours does. */
#include "rocr.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DISCARD_ATTEMPTS = 3 };

/* A range's cookies: the pool's allocation that it lies in, and the start of our lock, if any. */
enum { ALLOCATION, LOCK_START };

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

/* ROCr has one status for whatever the kernel refuses, but leaves the kernel's errno. */
static int explain_failed_lock(const struct rocr *rocr, const struct pin_range *range,
			       hsa_status_t status, int kernel_error)
{
	if (status == HSA_STATUS_ERROR && kernel_error == ENOMEM)
		return rocr_fail(rocr, ENOMEM,
				 "the kernel driver is out of memory: hsa_amd_memory_lock_to_pool",
				 status);
	if (status == HSA_STATUS_ERROR && (range->flags & PIN_RANGE_READ_ONLY))
		return rocr_fail(rocr, ENOTSUP, "hsa_amd_memory_lock_to_pool of read-only memory",
				 status);
	return rocr_check(rocr, "hsa_amd_memory_lock_to_pool", status);
}

/* Locks `length` bytes at `start` for the range, and gives it its address in them.
 * hsa_amd_memory_lock() would make the memory coarse-grained. */
static int lock(const struct rocr *rocr, struct pin_range *range, char *start, size_t length)
{
	hsa_amd_memory_pool_t pool = pool_for(rocr, range);
	void *agent_start = NULL;
	uint64_t begin = rocr->host->call_begin();

	errno = 0;
	hsa_status_t status = rocr->call.hsa_amd_memory_lock_to_pool(
		start, length, rocr->gpus.items, rocr->gpus.count, pool, 0, &agent_start);
	int kernel_error = errno;

	rocr->host->call_end(begin, ROCR_PLUGIN_NAME, "hsa_amd_memory_lock_to_pool", status,
			     "%p, %zu, %d GPUs, %#" PRIx64, (void *)start, length, rocr->gpus.count,
			     pool.handle);
	if (status != HSA_STATUS_SUCCESS)
		return explain_failed_lock(rocr, range, status, kernel_error);
	range->cookie[LOCK_START] = (uintptr_t)start;
	range->device_base = (char *)agent_start + ((char *)range->base - start);
	return 0;
}

/* A runtime that someone has shut down under us holds nothing any more. */
static int check_undo(const struct rocr *rocr, const char *function, hsa_status_t status)
{
	return status == HSA_STATUS_ERROR_NOT_INITIALIZED ? 0 : rocr_check(rocr, function, status);
}

/* HIP's lock outlives hipHostUnregister() until a stream that has copied the memory lets go of it.
 * If the address were reused meanwhile, the next lock there would clash with that one. */
static int refuse_if_locked(const struct rocr *rocr, void *base)
{
	hsa_amd_pointer_info_t known = { .size = sizeof(known) };
	hsa_status_t status =
		ROCR_CALL(rocr, hsa_amd_pointer_info, (base, &known, NULL, NULL, NULL), "%p", base);

	if (status != HSA_STATUS_SUCCESS || known.type != HSA_EXT_POINTER_TYPE_LOCKED)
		return 0;
	return rocr->host->fail(EBUSY, "HIP or the program still has a lock at %p", base);
}

static int unlock(const struct rocr *rocr, struct pin_range *range)
{
	void *start = (void *)range->cookie[LOCK_START];

	if (!start)
		return 0;
	int error = check_undo(rocr, "hsa_amd_memory_unlock",
			       ROCR_CALL(rocr, hsa_amd_memory_unlock, (start), "%p", start));

	if (!error)
		range->cookie[LOCK_START] = 0;
	return error;
}

int rocr_unregister(void *user_data, struct pin_range *range)
{
	return unlock(user_data, range)
		       ?: range->flags & PIN_RANGE_LAST ? refuse_if_locked(user_data, range->base)
							: 0;
}

/* HIP takes a pool's allocation for a GPU's memory, and does not wait for copies of it, unless it
 * is locked as well.  A lock cannot begin in the allocation's first page. */
static int allocate_from_pool(const struct rocr *rocr, struct pin_range *range)
{
	hsa_amd_memory_pool_t pool = pool_for(rocr, range);
	size_t length = (size_t)getpagesize() + range->length;
	void *allocation = NULL;
	hsa_status_t status =
		ROCR_CALL(rocr, hsa_amd_memory_pool_allocate, (pool, length, 0, &allocation),
			  "%#" PRIx64 ", %zu", pool.handle, length);

	if (status == HSA_STATUS_ERROR_INVALID_ALLOCATION) /* larger than the pool allows */
		return rocr_fail(rocr, ENOMEM, "hsa_amd_memory_pool_allocate", status);
	if (status != HSA_STATUS_SUCCESS)
		return rocr_check(rocr, "hsa_amd_memory_pool_allocate", status);
	range->base = (char *)allocation + getpagesize();
	range->cookie[ALLOCATION] = (uintptr_t)allocation;

	/* A new allocation is mapped to no GPU. */
	int error =
		open_to_all_gpus(rocr, allocation) ?: lock(rocr, range, range->base, range->length);

	if (error)
		discard(rocr, allocation, length);
	/* Unlike the lock, the allocation has the host's address. */
	range->device_base = NULL;
	return error;
}

static bool has_shared_virtual_memory(const struct rocr *rocr)
{
	bool is_supported = false;

	return ROCR_CALL(rocr, hsa_system_get_info,
			 (HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED, &is_supported),
			 "SVM_SUPPORTED") == HSA_STATUS_SUCCESS &&
	       is_supported;
}

/* A pool's memory is private pages too, and gains only the host's address for the GPUs.  With
 * shared virtual memory a lock has that as well, and the kernel need not count the pages twice. */
int rocr_allocate(void *user_data, struct pin_range *range)
{
	const struct rocr *rocr = user_data;

	if (!has_shared_virtual_memory(rocr))
		return allocate_from_pool(rocr, range);
	void *pages = mmap(NULL, range->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	if (pages == MAP_FAILED)
		return rocr->host->fail(ENOMEM, "mmap: %m");
	range->base = pages;
	int error = lock(rocr, range, pages, range->length);

	/* An old runtime locks without it all the same. */
	if (!error && (range->device_base == pages || unlock(user_data, range) != 0))
		return 0;
	munmap(pages, range->length);
	return error ?: allocate_from_pool(rocr, range);
}

int rocr_release(void *user_data, struct pin_range *range)
{
	void *allocation = (void *)range->cookie[ALLOCATION];
	int error = unlock(user_data, range) ?: refuse_if_locked(user_data, range->base);

	if (error)
		return error;
	if (!allocation)
		return munmap(range->base, range->length) ? errno : 0;
	return check_undo(user_data, "hsa_amd_memory_pool_free",
			  free_allocation(user_data, allocation));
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

/* An allocation of which a part is locked is called locked too, but keeps the host's address. */
static bool is_allocation(const hsa_amd_pointer_info_t *known)
{
	return known->type == HSA_EXT_POINTER_TYPE_HSA ||
	       (known->type == HSA_EXT_POINTER_TYPE_LOCKED &&
		known->agentBaseAddress == known->hostBaseAddress);
}

/* An allocation can be opened to more GPUs, which takes nothing from its owner.  A lock cannot,
 * but an identical one is a reference that keeps it past its owner's unlock. */
static int borrow(const struct rocr *rocr, struct pin_range *range,
		  const hsa_amd_pointer_info_t *known)
{
	int gpu_count;
	int error = count_gpus_with_access(rocr, range->base, &gpu_count);
	bool has_all_gpus = gpu_count >= rocr->gpus.count;

	if (error)
		return error;
	if (is_allocation(known))
		error = has_all_gpus ? 0 : open_to_all_gpus(rocr, known->hostBaseAddress);
	else if (has_all_gpus)
		error = lock(rocr, range, known->hostBaseAddress, known->sizeInBytes);
	else
		error = rocr->host->fail(EEXIST, "it is locked for only %d of %d GPUs", gpu_count,
					 rocr->gpus.count);
	if (!error)
		range->flags |= PIN_RANGE_BORROWED;
	return error;
}

/* A runtime that locks through shared virtual memory reports its locks as unknown.  Locking
 * again is right there, because its unlock undoes nothing. */
int rocr_register(void *user_data, struct pin_range *range)
{
	const struct rocr *rocr = user_data;
	/* A lock from the second byte has the same pages. */
	size_t skipped = range->flags & PIN_RANGE_NO_LEAD ? 1 : 0;
	char *start = (char *)range->base + skipped;
	size_t length = range->length - skipped;
	hsa_amd_pointer_info_t known = { .size = sizeof(known) };
	int error = ROCR_TRY(rocr, hsa_amd_pointer_info, (start, &known, NULL, NULL, NULL), "%p",
			     (void *)start);

	if (error)
		return error;
	if (known.type == HSA_EXT_POINTER_TYPE_UNKNOWN)
		return lock(rocr, range, start, length);
	bool is_lock = known.type == HSA_EXT_POINTER_TYPE_LOCKED && !is_allocation(&known);

	if (!is_lock && (!is_allocation(&known) || is_gpu(rocr, known.agentOwner)))
		return rocr->host->fail(ENOTSUP, "it is a GPU's memory, not the host's");
	size_t offset = (uintptr_t)start - (uintptr_t)known.hostBaseAddress;
	bool is_covered = offset < known.sizeInBytes && length <= known.sizeInBytes - offset;

	/* Someone else's lock on malloc's memory must end when they say so. */
	if (is_covered && !(range->flags & PIN_RANGE_PASSIVE))
		return borrow(rocr, range, &known);
	if (is_lock && offset == 0 && length == known.sizeInBytes)
		return lock(rocr, range, start, length);
	/* This lock may hide another that begins at our start. */
	if (is_lock && offset != 0)
		return lock(rocr, range, start + 1, length - 1);
	return rocr->host->fail(EEXIST, "it overlaps the HSA %s of %zu bytes at %p",
				is_lock ? "lock" : "allocation", known.sizeInBytes,
				known.hostBaseAddress);
}
