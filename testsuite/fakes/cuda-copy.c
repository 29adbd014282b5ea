/* cuda-copy.c - the fake libcuda's copies.
 *
 * Each end lies wholly inside one range that the driver knows, or wholly
 * outside all of them.  Only the first kind is used after the call returns. */
#include "cuda-fake.h"

#include <string.h>

static int copies_by_kind[2];

struct end {
	char *address;
	const struct fake_range *range; /* NULL if pageable */
};

static bool locate(struct end *end, CUdeviceptr pointer, size_t size, enum place place)
{
	end->range = range_at(pointer, &end->address);
	if (!end->range)
		return pointer && place != DEVICE && !fake_range_overlapping(end->address, size);
	if (!fake_range_contains(end->range, end->address, size))
		return false;
	if (place == DEVICE)
		return pointer - (uintptr_t)end->range->device_base < end->range->length;
	return place == EITHER || end->range->kind != FAKE_DEVICE_MEMORY;
}

CUresult copy(struct side to, struct side from, size_t size, CUstream stream)
{
	struct end destination;
	struct end source;
	CUresult result = resolve_stream_for_work(&stream);

	if (result != CUDA_SUCCESS || size == 0)
		return result;
	if (!locate(&destination, to.address, size, to.place) ||
	    !locate(&source, from.address, size, from.place) ||
	    (destination.range && destination.range->flags & CU_MEMHOSTREGISTER_READ_ONLY))
		return CUDA_ERROR_INVALID_VALUE;
	bool is_by_host = !source.range && !stream->capture &&
			  (!destination.range || destination.range->kind != FAKE_DEVICE_MEMORY);
	struct work work = { .destination = destination.address,
			     .source = source.address,
			     .size = size,
			     .owns_source = !source.range && !stream->capture &&
					    (!is_by_host || options.early_host_copies) };

	if (work.owns_source)
		work.source = memcpy(fake_new(size), source.address, size);
	copies_by_kind[source.range && destination.range]++;
	uint64_t ticket = queue_work(stream, work);

	return (destination.range && !is_by_host) || stream->capture ? CUDA_SUCCESS
								     : queue_wait(ticket);
}

/* With zeroes, whatever the value. */
CUresult fill(CUdeviceptr to, size_t size, CUstream stream)
{
	struct end destination;
	CUresult result = resolve_stream_for_work(&stream);

	if (result != CUDA_SUCCESS || !locate(&destination, to, size, DEVICE))
		return result ?: CUDA_ERROR_INVALID_VALUE;
	queue_work(stream, (struct work){ .destination = destination.address, .size = size });
	return CUDA_SUCCESS;
}

CUresult finish_stream(CUstream stream)
{
	return resolve_stream(&stream) ?: queue_wait(queue_last_ticket(stream, false));
}

int copies(bool direct)
{
	return FAKE_LOCKED(copies_by_kind[direct]);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
	return CUDA_CALL(NEEDS_CONTEXT | NEEDS_HEALTH,
			 copy(SIDE(to, DEVICE), SIDE(from, HOST), size, stream));
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
	return CUDA_CALL(NEEDS_CONTEXT | NEEDS_HEALTH,
			 copy(SIDE(to, HOST), SIDE(from, DEVICE), size, stream));
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
	return CUDA_CALL(NEEDS_ALL, copy(SIDE(to, EITHER), SIDE(from, EITHER), size, NULL)
					    ?: finish_stream(NULL));
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
	return CUDA_CALL(NEEDS_ALL, copy(SIDE(to, DEVICE), SIDE(from, HOST), size, NULL)
					    ?: finish_stream(NULL));
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
	return CUDA_CALL(NEEDS_ALL, copy(SIDE(to, HOST), SIDE(from, DEVICE), size, NULL)
					    ?: finish_stream(NULL));
}
