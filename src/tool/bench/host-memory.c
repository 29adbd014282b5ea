/* host-memory.c - the kinds of host memory that `pinalloc bench` copies from and to. */
#include "tool/bench/host-memory.h"

#include "tool/bench/gpu.h"

#include <errno.h>
#include <pinalloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *allocate_pageable(size_t size)
{
	void *block = malloc(size);

	if (!block)
		give_up("malloc failed");
	return block;
}

static void release_pageable(void *block, size_t size)
{
	(void)size;
	free(block);
}

static void *allocate_locked(size_t size)
{
	void *block = allocate_pageable(size);

	/* Sanitizers replace libc's mlock with a no-op. */
	if (syscall(SYS_mlock, block, size) != 0)
		give_up("mlock failed: %s; see 'pinalloc info'", strerror(errno));
	return block;
}

static void release_locked(void *block, size_t size)
{
	syscall(SYS_munlock, block, size);
	free(block);
}

static void *allocate_from_driver(size_t size)
{
	void *block;

	GPU_CALL(cuMemHostAlloc, &block, size, CU_MEMHOSTALLOC_PORTABLE);
	return block;
}

static void release_to_driver(void *block, size_t size)
{
	(void)size;
	GPU_CALL(cuMemFreeHost, block);
}

static CUmemoryPool pool;

/* Set up as its users would: near the device, and keeping what is freed. */
static void prepare_pool(void)
{
	struct cuda_pool_properties properties = { .allocation_type = CU_MEM_ALLOCATION_TYPE_PINNED,
						   .location.type =
							   CU_MEM_LOCATION_TYPE_HOST_NUMA };
	struct cuda_access access = { { CU_MEM_LOCATION_TYPE_DEVICE, gpu.ordinal },
				      CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	uint64_t keep = UINT64_MAX;
	int node = -1;

	/* A driver without this attribute has no host pools, and says so next. */
	gpu.cuDeviceGetAttribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, gpu.device);
	properties.location.id = node < 0 ? 0 : node;
	GPU_CALL(cuMemPoolCreate, &pool, (const void *)&properties);
	GPU_CALL(cuMemPoolSetAccess, pool, (const void *)&access, 1);
	GPU_CALL(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep);
}

static void *allocate_from_pool(size_t size)
{
	CUdeviceptr block;

	GPU_CALL(cuMemAllocFromPoolAsync, &block, size, pool, gpu.stream);
	GPU_CALL(cuStreamSynchronize, gpu.stream);
	return (void *)(uintptr_t)block;
}

static void release_to_pool(void *block, size_t size)
{
	(void)size;
	GPU_CALL(cuMemFreeAsync, (uintptr_t)block, gpu.stream);
}

static pin_allocator_t *allocator;

static void *allocate_ours(size_t size)
{
	void *block = pin_alloc(size, allocator);

	if (!block)
		give_up("%s", pin_last_error());
	return block;
}

static void release_ours(void *block, size_t size)
{
	(void)size;
	pin_free(block);
}

static void prepare_method(pin_trait_value_t method)
{
	pin_trait_t trait = { PIN_ATK_METHOD, method };

	if (pin_init() != 0)
		give_up("%s", pin_last_error());
	if (pin_find_device("cuda", gpu.ordinal) < 0)
		give_up("the cuda plugin is not in use; see 'pinalloc info'");
	allocator = pin_init_allocator(1, &trait);
	if (!allocator)
		give_up("%s", pin_last_error());

	void *block = allocate_ours(1);

	if (!pin_device_pointer(block, "cuda"))
		give_up("%s", pin_last_error());
	pin_free(block);
	/* Or this region would serve a small buffer for nothing. */
	pin_trim();
}

static void prepare_driver_method(void)
{
	prepare_method(PIN_ATV_METHOD_DRIVER);
}

static void prepare_register_method(void)
{
	prepare_method(PIN_ATV_METHOD_REGISTER);
}

/* Only the newest is ever released. */
static pin_segment_t *segment;

static void *open_segment(size_t size)
{
	segment = pin_segment_open(NULL, size, 0, NULL);
	if (!segment)
		give_up("%s", pin_last_error());
	return pin_segment_base(segment);
}

static void close_segment(void *block, size_t size)
{
	(void)block;
	(void)size;
	pin_segment_close(segment);
}

const struct host_memory host_memories[HOST_MEMORY_KINDS] = {
	{ "pageable", NULL, allocate_pageable, release_pageable },
	{ "mlock", NULL, allocate_locked, release_locked },
	{ "cuMemHostAlloc", NULL, allocate_from_driver, release_to_driver },
	{ "CUDA host pool", prepare_pool, allocate_from_pool, release_to_pool },
	{ "pinalloc driver", prepare_driver_method, allocate_ours, release_ours },
	{ "pinalloc register", prepare_register_method, allocate_ours, release_ours },
	{ "pinalloc segment", prepare_register_method, open_segment, close_segment },
};
