/* cuda-memory.c - the fake libcuda's host allocations, registrations and
 * device memory, and what it tells about a pointer.
 *
 * A range's owner is its context, or NULL once it has none. */
#include "cuda-fake.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POOR_ALIGNMENT = 256, DIRT = 0xa5, ALLOC_FLAGS = 7, REGISTER_FLAGS = 15 };

/* Set in a device address that differs from the host's; the host faults on it. */
#define OTHER_ADDRESS ((uintptr_t)1 << 54)

static size_t page_offset(const void *address)
{
	return (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);
}

static size_t length_in_whole_pages(const char *address, size_t size)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	return (page_offset(address) + size + page - 1) / page * page;
}

static bool has_room(size_t size)
{
	size_t pinned;

	fake_count_ranges(NULL, SIZE_MAX, &pinned);
	return size <= options.max_pinned - pinned;
}

static void add_range(char *base, size_t size, enum fake_kind kind, CUcontext owner)
{
	struct fake_range *range = fake_range_add(base, size, kind);

	range->owner = owner;
	range->device_base = base;
}

static void set_flags_of_newest(unsigned int flags, bool has_other_address)
{
	struct fake_range *range = fake_range_first();

	range->flags = flags | CU_MEMHOSTALLOC_DEVICEMAP;
	if (has_other_address)
		range->device_base = (char *)((uintptr_t)range->base | OTHER_ADDRESS);
}

CUresult allocate_memory(void **address, size_t size, enum fake_kind kind, CUcontext owner)
{
	bool is_host = kind == FAKE_ALLOCATED;

	if (!address || size == 0)
		return CUDA_ERROR_INVALID_VALUE;
	if (size > PTRDIFF_MAX || (is_host && !has_room(size)))
		return CUDA_ERROR_OUT_OF_MEMORY;
	char *mapping = mmap(NULL, POOR_ALIGNMENT + size, PROT_READ | PROT_WRITE,
			     MAP_ANONYMOUS | (is_host ? MAP_SHARED : MAP_PRIVATE), -1, 0);

	if (mapping == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (options.dontfork)
		madvise(mapping, POOR_ALIGNMENT + size, MADV_DONTFORK);
	*address = memset(mapping + POOR_ALIGNMENT, DIRT, size);
	add_range(*address, size, kind, owner);
	fake_count_objects(!is_host);
	return CUDA_SUCCESS;
}

void drop_range(struct fake_range *range)
{
	struct fake_range old = *range;

	if (queue_uses(range))
		fake_violation("%zu bytes at %p were given up while a copy was pending", old.length,
			       (void *)old.base);
	fake_range_remove(range);
	fake_count_objects(-(old.kind == FAKE_DEVICE_MEMORY));
	if (old.kind != FAKE_REGISTERED)
		munmap(old.base - page_offset(old.base), page_offset(old.base) + old.length);
}

void drop_memory_of(CUcontext context)
{
	for (struct fake_range *range = fake_range_first(), *next; range; range = next) {
		next = range->next;
		if (range->owner != context)
			continue;
		if (options.survive_reset && range->flags & CU_MEMHOSTALLOC_PORTABLE)
			range->owner = NULL;
		else
			drop_range(range);
	}
}

void unmap_at_shutdown(void)
{
	queue_drop(NULL);
	for (struct fake_range *range = fake_range_first(), *next; range; range = next) {
		next = range->next;
		if (options.shutdown_unmaps && range->kind == FAKE_ALLOCATED)
			drop_range(range);
	}
}

struct fake_range *range_at(CUdeviceptr address, char **host_address)
{
	*host_address = (char *)(uintptr_t)(address & ~OTHER_ADDRESS);
	return fake_range_overlapping(*host_address, 1);
}

CUresult allocate_host(void **address, size_t size, unsigned int flags)
{
	if (flags & ~ALLOC_FLAGS)
		return CUDA_ERROR_INVALID_VALUE;
	if (current_context()->is_green)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (size == 0)
		return GIVE(address, NULL);
	if (options.pin_waits)
		wait_for_device();
	CUresult result = allocate_memory(address, size, FAKE_ALLOCATED, current_context());

	if (result == CUDA_SUCCESS)
		set_flags_of_newest(flags, flags & CU_MEMHOSTALLOC_WRITECOMBINED);
	return result;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags)
{
	return CUDA_CALL(NEEDS_ALL, allocate_host(address, size, flags));
}

CUresult cuMemAllocHost_v2(void **address, size_t size)
{
	return CUDA_CALL(NEEDS_ALL, allocate_host(address, size, 0));
}

static CUresult get_address_range(CUdeviceptr *base, size_t *size, CUdeviceptr pointer)
{
	char *address;
	const struct fake_range *range = range_at(pointer, &address);

	if (!range)
		return CUDA_ERROR_NOT_FOUND;
	if (base)
		*base = (uintptr_t)range->device_base;
	if (size)
		*size = range->length;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr pointer)
{
	return CUDA_CALL(NEEDS_CONTEXT, get_address_range(base, size, pointer));
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
	void *memory = NULL;

	return CUDA_CALL(NEEDS_ALL,
			 allocate_memory(&memory, size, FAKE_DEVICE_MEMORY, current_context())
				 ?: GIVE(address, (uintptr_t)memory));
}

static CUresult give_up(const char *address, enum fake_kind kind)
{
	if (kind == FAKE_DEVICE_MEMORY)
		queue_drain(NULL);
	else if (kind == FAKE_ALLOCATED ? options.free_waits : options.unregister_waits)
		wait_for_device();
	struct fake_range *range = fake_range_overlapping(address, 1);
	bool is_rounded = options.whole_pages && kind == FAKE_REGISTERED;

	if (!range && kind == FAKE_REGISTERED)
		return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
	if (!range || range->kind != kind ||
	    range->base != address - (is_rounded ? page_offset(address) : 0))
		return CUDA_ERROR_INVALID_VALUE;
	drop_range(range);
	return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address)
{
	return CUDA_CALL(NEEDS_ALL, address ? give_up(address, FAKE_ALLOCATED) : CUDA_SUCCESS);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
	return CUDA_CALL(NEEDS_ALL,
			 address ? give_up((char *)(uintptr_t)address, FAKE_DEVICE_MEMORY)
				 : CUDA_SUCCESS);
}

CUresult cuMemHostUnregister(void *address)
{
	return CUDA_CALL(NEEDS_ALL, give_up(address, FAKE_REGISTERED));
}

static CUresult check_no_overlap(const char *address, size_t size)
{
	const struct fake_range *other =
		options.page_conflicts
			? fake_range_overlapping(address - page_offset(address),
						 length_in_whole_pages(address, size))
			: fake_range_overlapping(address, size);

	if (!other)
		return CUDA_SUCCESS;
	return other->kind == FAKE_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
					      : CUDA_ERROR_INVALID_VALUE;
}

CUresult register_host(char *address, size_t size, unsigned int flags)
{
	bool is_read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY;
	CUcontext context = current_context();

	if (!address || size == 0 || flags & ~REGISTER_FLAGS || flags & CU_MEMHOSTREGISTER_IOMEMORY)
		return CUDA_ERROR_INVALID_VALUE;
	if (context->is_green ||
	    attribute_of(context->device, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) <= 0 ||
	    (is_read_only &&
	     !all_devices_have(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED)))
		return CUDA_ERROR_NOT_SUPPORTED;
	if (options.pin_waits)
		wait_for_device();
	if (options.whole_pages) {
		size = length_in_whole_pages(address, size);
		address -= page_offset(address);
	}
	CUresult result = check_no_overlap(address, size);

	if (result != CUDA_SUCCESS)
		return result;
	if (!has_room(size))
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (!fake_can_pin(address, size, !is_read_only))
		return CUDA_ERROR_INVALID_VALUE;
	add_range(address, size, FAKE_REGISTERED, context);
	set_flags_of_newest(
		flags,
		!all_devices_have(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM));
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned int flags)
{
	return CUDA_CALL(NEEDS_ALL, register_host(address, size, flags));
}

static const struct fake_range *host_range_at(const void *address)
{
	const struct fake_range *range = fake_range_overlapping(address, 1);

	return range && range->kind != FAKE_DEVICE_MEMORY ? range : NULL;
}

static CUresult get_device_pointer(CUdeviceptr *result, const char *address, unsigned int flags)
{
	const struct fake_range *range = host_range_at(address);

	if (!range || flags != 0 || (options.base_pointers_only && address != range->base))
		return CUDA_ERROR_INVALID_VALUE;
	return GIVE(result, (uintptr_t)range->device_base + (size_t)(address - range->base));
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *result, void *address, unsigned int flags)
{
	return CUDA_CALL(NEEDS_CONTEXT | NEEDS_HEALTH, get_device_pointer(result, address, flags));
}

CUresult cuMemHostGetFlags(unsigned int *flags, void *address)
{
	return CUDA_CALL(NEEDS_CONTEXT, host_range_at(address)
						? GIVE(flags, host_range_at(address)->flags)
						: CUDA_ERROR_INVALID_VALUE);
}

/* Memory that the driver does not know reads as zeroes. */
static CUresult describe(void *value, CUpointer_attribute attribute, CUdeviceptr pointer)
{
	static const struct fake_range unknown;
	char *address;
	const struct fake_range *range = range_at(pointer, &address) ?: &unknown;
	bool is_host = host_range_at(address);

	switch (attribute) {
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		return GIVE((CUcontext *)value, range->owner);
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		return GIVE((unsigned int *)value, is_host       ? CU_MEMORYTYPE_HOST
						   : range->kind ? CU_MEMORYTYPE_DEVICE
								 : 0);
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		return GIVE((int *)value, range->owner ? ((CUcontext)range->owner)->device : -2);
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		return GIVE((unsigned long long *)value,
			    options.no_registration_ids && range->kind == FAKE_REGISTERED
				    ? 0
				    : range->id);
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		return GIVE((CUdeviceptr *)value, (uintptr_t)range->base);
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		return GIVE((size_t *)value, range->length);
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer)
{
	char *address;

	return CUDA_CALL(NEEDS_NOTHING, range_at(pointer, &address)
						? describe(value, attribute, pointer)
						: CUDA_ERROR_INVALID_VALUE);
}

static CUresult describe_all(unsigned int count, const CUpointer_attribute *attributes,
			     void **values, CUdeviceptr pointer)
{
	CUresult result = CUDA_SUCCESS;

	for (unsigned int i = 0; i < count && result == CUDA_SUCCESS; i++)
		result = describe(values[i], attributes[i], pointer);
	return result;
}

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *attributes, void **values,
				CUdeviceptr pointer)
{
	return CUDA_CALL(NEEDS_NO_CAPTURE, describe_all(count, attributes, values, pointer));
}
