/* cuda-pool.c - the fake libcuda's stream-ordered memory pools.  They cache nothing. */
#include "cuda-fake.h"

enum { LAST_LOCATION_TYPE = 3 };

/* The leading fields of the real struct. */
struct CUmemPoolProps_st {
	int allocation_type;
	int handle_types;
	int location_type;
	int location_id;
};

struct CUmemPoolHandle_st {
	CUmemoryPool next;
	enum fake_kind kind;
};

static CUmemoryPool pools;

static CUresult check_pool(CUmemoryPool pool)
{
	CUmemoryPool known = pools;

	while (known && known != pool)
		known = known->next;
	return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult create(CUmemoryPool *pool, const struct CUmemPoolProps_st *properties)
{
	if (!pool || !properties || properties->allocation_type != CU_MEM_ALLOCATION_TYPE_PINNED ||
	    properties->location_type < CU_MEM_LOCATION_TYPE_DEVICE ||
	    properties->location_type > LAST_LOCATION_TYPE || properties->location_id < 0)
		return CUDA_ERROR_INVALID_VALUE;
	if (!all_devices_have(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED))
		return CUDA_ERROR_NOT_SUPPORTED;
	*pool = fake_new(sizeof(**pool));
	(*pool)->kind = properties->location_type == CU_MEM_LOCATION_TYPE_DEVICE
				? FAKE_DEVICE_MEMORY
				: FAKE_ALLOCATED;
	(*pool)->next = pools;
	pools = *pool;
	fake_count_objects(1);
	return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const struct CUmemPoolProps_st *properties)
{
	return CUDA_CALL(NEEDS_HEALTH, create(pool, properties));
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
	return CUDA_CALL(NEEDS_NOTHING,
			 attribute > 0 && value ? check_pool(pool) : CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const struct CUmemAccessDesc_st *list, size_t count)
{
	return CUDA_CALL(NEEDS_NOTHING,
			 list && count ? check_pool(pool) : CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
				 CUstream stream)
{
	void *memory = NULL;

	return CUDA_CALL(NEEDS_HEALTH, check_pool(pool)
					       ?: resolve_stream_for_work(&stream)
					       ?: allocate_memory(&memory, size, pool->kind, NULL)
					       ?: GIVE(address, (uintptr_t)memory));
}

static void free_now(void *address)
{
	struct fake_range *range = fake_range_overlapping(address, 1);

	if (!range)
		fake_violation("%p was freed twice", address);
	drop_range(range);
}

static CUresult free_in_order(CUdeviceptr pointer, CUstream stream)
{
	char *address;
	const struct fake_range *range = range_at(pointer, &address);

	if (!range || range->base != address || range->kind == FAKE_REGISTERED)
		return CUDA_ERROR_INVALID_VALUE;
	queue_work(stream,
		   (struct work){ .callback = free_now, .arg = address, .is_internal = true });
	return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
	return CUDA_CALL(NEEDS_HEALTH,
			 resolve_stream_for_work(&stream) ?: free_in_order(address, stream));
}
