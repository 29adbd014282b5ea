/* cuda-forms.c - the many other forms of the fake libcuda's copies, fills and hints, and the older
 * and newer names of other calls.
 *
 * An array is device memory.  A hint succeeds only on pageable memory, which can migrate. */
#include "cuda-fake.h"

#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

enum { DURING_THE_CALL = 2, PER_THREAD_FLAG = 2, BATCH_POINTER = 1 };

static struct side side_of(const struct cuda_end_3d *end, size_t y, size_t z)
{
	size_t offset = end->x + (end->y + y + (end->z + z) * end->height) * end->pitch;

	if (end->type == CU_MEMORYTYPE_HOST)
		return SIDE((char *)end->host + offset, HOST);
	return SIDE(end->device + offset, end->type == CU_MEMORYTYPE_DEVICE ? DEVICE : EITHER);
}

static CUresult copy_3d(const struct cuda_copy_3d *given, CUstream stream)
{
	CUresult result = CUDA_SUCCESS;

	if (!given || (given->height > 1 && (given->source.pitch < given->width ||
					     given->destination.pitch < given->width)))
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t z = 0; z < given->depth; z++)
		for (size_t y = 0; y < given->height && result == CUDA_SUCCESS; y++)
			result = copy(side_of(&given->destination, y, z),
				      side_of(&given->source, y, z), given->width, stream);
	return result;
}

static struct cuda_end_3d from_2d(struct cuda_end_2d end)
{
	return (struct cuda_end_3d){ end.x,      end.y, 0,    0,         end.type, end.host,
				     end.device, NULL,  NULL, end.pitch, 0 };
}

static CUresult copy_2d(const struct cuda_copy_2d *given, CUstream stream)
{
	return copy_3d(&(struct cuda_copy_3d){ from_2d(given->source), from_2d(given->destination),
					       given->width, given->height, 1 },
		       stream);
}

static CUresult copy_in_batch(CUdeviceptr to, CUdeviceptr from, size_t size, int order,
			      CUstream stream)
{
	if (!stream)
		return CUDA_ERROR_INVALID_VALUE;
	CUresult result = copy(SIDE(to, EITHER), SIDE(from, EITHER), size, stream);
	const struct fake_range *source = range_at(from, &(char *){ NULL });
	bool is_pending = source && source->kind != FAKE_DEVICE_MEMORY;

	return result
		       ?: is_pending && order == DURING_THE_CALL ? finish_stream(stream)
								 : CUDA_SUCCESS;
}

static CUresult batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes,
		      size_t count, const struct cuda_copy_attributes *attributes,
		      const size_t *firsts, size_t sets, CUstream stream)
{
	CUresult result = CUDA_SUCCESS;

	for (size_t i = 0, set = 0; i < count && result == CUDA_SUCCESS; i++) {
		set += set + 1 < sets && firsts[set + 1] == i;
		result = copy_in_batch(to[i], from[i], sizes[i], attributes[set].access_order,
				       stream);
	}
	return result;
}

static CUresult batch_3d(size_t count, const struct cuda_batch_3d *copies, CUstream stream)
{
	CUresult result = CUDA_SUCCESS;

	for (const struct cuda_batch_3d *one = copies; one < copies + count && !result; one++)
		result = one->source.type != BATCH_POINTER || one->destination.type != BATCH_POINTER
				 ? CUDA_ERROR_NOT_SUPPORTED
				 : copy_in_batch(one->destination.pointer, one->source.pointer,
						 one->width * one->height * one->depth,
						 one->access_order, stream);
	return result;
}

static CUresult hint(CUdeviceptr address)
{
	return range_at(address, &(char *){ NULL }) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

#define STREAM(given) ((given) ?: null_stream)
#define WITH_NULL(stream, work)                  \
	({                                       \
		CUstream null_stream = (stream); \
		(void)null_stream;               \
		work;                            \
	})
#define SYNC_PTDS(name, parameters, work)          \
	DEFINE(name##_ptds, parameters, NEEDS_ALL, \
	       WITH_NULL(CU_STREAM_PER_THREAD, (work) ?: finish_stream(null_stream)))
#define SYNC(name, parameters, work)                                                               \
	DEFINE(name, parameters, NEEDS_ALL, WITH_NULL(NULL, (work) ?: finish_stream(null_stream))) \
	SYNC_PTDS(name, parameters, work)
#define ASYNC_PTSZ(name, parameters, work)                            \
	DEFINE(name##_ptsz, parameters, NEEDS_CONTEXT | NEEDS_HEALTH, \
	       WITH_NULL(CU_STREAM_PER_THREAD, work))
#define ASYNC(name, parameters, work)                                                 \
	DEFINE(name, parameters, NEEDS_CONTEXT | NEEDS_HEALTH, WITH_NULL(NULL, work)) \
	ASYNC_PTSZ(name, parameters, work)
#define COPY(to, to_place, from, from_place, stream) \
	copy(SIDE(to, to_place), SIDE(from, from_place), size, stream)

/* clang-format off */
typedef uintptr_t word; /* for an address of either kind, and for what is not read */

SYNC_PTDS(cuMemcpy, (word to, word from, size_t size), COPY(to, EITHER, from, EITHER, null_stream))
SYNC_PTDS(cuMemcpyHtoD_v2, (word to, word from, size_t size), COPY(to, DEVICE, from, HOST, null_stream))
SYNC_PTDS(cuMemcpyDtoH_v2, (word to, word from, size_t size), COPY(to, HOST, from, DEVICE, null_stream))
SYNC(cuMemcpyDtoD_v2, (word to, word from, size_t size), COPY(to, DEVICE, from, DEVICE, null_stream))
SYNC(cuMemcpyHtoA_v2, (word to, size_t at, word from, size_t size), COPY(to + at, DEVICE, from, HOST, null_stream))
SYNC(cuMemcpyDtoA_v2, (word to, size_t at, word from, size_t size), COPY(to + at, DEVICE, from, DEVICE, null_stream))
SYNC(cuMemcpyAtoH_v2, (word to, word from, size_t at, size_t size), COPY(to, HOST, from + at, DEVICE, null_stream))
SYNC(cuMemcpyAtoD_v2, (word to, word from, size_t at, size_t size), COPY(to, DEVICE, from + at, DEVICE, null_stream))
SYNC(cuMemcpyPeer, (word to, word a, word from, word b, size_t size), COPY(to, DEVICE, from, DEVICE, null_stream))
SYNC(cuMemcpy2D_v2, (const void *given), copy_2d(given, null_stream))
SYNC(cuMemcpy2DUnaligned_v2, (const void *given), copy_2d(given, null_stream))
SYNC(cuMemcpy3D_v2, (const void *given), copy_3d(given, null_stream))
SYNC(cuMemcpy3DPeer, (const void *given), copy_3d(given, null_stream))

ASYNC_PTSZ(cuMemcpyHtoDAsync_v2, (word to, word from, size_t size, CUstream s), COPY(to, DEVICE, from, HOST, STREAM(s)))
ASYNC_PTSZ(cuMemcpyDtoHAsync_v2, (word to, word from, size_t size, CUstream s), COPY(to, HOST, from, DEVICE, STREAM(s)))
ASYNC(cuMemcpyAsync, (word to, word from, size_t size, CUstream s), COPY(to, EITHER, from, EITHER, STREAM(s)))
ASYNC(cuMemcpyDtoDAsync_v2, (word to, word from, size_t size, CUstream s), COPY(to, DEVICE, from, DEVICE, STREAM(s)))
ASYNC(cuMemcpyHtoAAsync_v2, (word to, size_t at, word from, size_t size, CUstream s), COPY(to + at, DEVICE, from, HOST, STREAM(s)))
ASYNC(cuMemcpyAtoHAsync_v2, (word to, word from, size_t at, size_t size, CUstream s), COPY(to, HOST, from + at, DEVICE, STREAM(s)))
ASYNC(cuMemcpyPeerAsync, (word to, word a, word from, word b, size_t size, CUstream s), COPY(to, DEVICE, from, DEVICE, STREAM(s)))
ASYNC(cuMemcpy2DAsync_v2, (const void *given, CUstream s), copy_2d(given, STREAM(s)))
ASYNC(cuMemcpy3DAsync_v2, (const void *given, CUstream s), copy_3d(given, STREAM(s)))
ASYNC(cuMemcpy3DPeerAsync, (const void *given, CUstream s), copy_3d(given, STREAM(s)))

#define LISTS const void *to, const void *from, const void *sizes, size_t count, const void *orders, const void *firsts, size_t sets
ASYNC(cuMemcpyBatchAsync, (LISTS, word failed, CUstream s), batch(to, from, sizes, count, orders, firsts, sets, STREAM(s)))
ASYNC(cuMemcpyBatchAsync_v2, (LISTS, CUstream s), batch(to, from, sizes, count, orders, firsts, sets, STREAM(s)))
ASYNC(cuMemcpy3DBatchAsync, (size_t count, const void *list, word a, word b, CUstream s), batch_3d(count, list, STREAM(s)))
ASYNC(cuMemcpy3DBatchAsync_v2, (size_t count, const void *list, word a, CUstream s), batch_3d(count, list, STREAM(s)))
ASYNC(cuMemcpyWithAttributesAsync, (word to, word from, size_t size, const int *order, CUstream s), copy_in_batch(to, from, size, *order, STREAM(s)))
ASYNC(cuMemcpy3DWithAttributesAsync, (const void *one, word a, CUstream s), batch_3d(1, one, STREAM(s)))

#define FILLS(bits) \
	SYNC(cuMemsetD##bits##_v2, (word to, word a, size_t count), fill(to, count * (bits) / 8, null_stream)) \
	SYNC(cuMemsetD2D##bits##_v2, (word to, word a, word b, size_t count), fill(to, count * (bits) / 8, null_stream)) \
	ASYNC(cuMemsetD##bits##Async, (word to, word a, size_t count, CUstream s), fill(to, count * (bits) / 8, STREAM(s))) \
	ASYNC(cuMemsetD2D##bits##Async, (word to, word a, word b, size_t count, word c, CUstream s), fill(to, count * (bits) / 8, STREAM(s)))
FILLS(8)
FILLS(16)
FILLS(32)

DEFINE(cuMemAdvise, (word address), NEEDS_CONTEXT, hint(address))
DEFINE(cuMemAdvise_v2, (word address), NEEDS_CONTEXT, hint(address))
DEFINE(cuPointerSetAttribute, (word a, word b, word address), NEEDS_NOTHING, hint(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)
ASYNC(cuMemPrefetchAsync, (word address), hint(address))
ASYNC(cuMemPrefetchAsync_v2, (word address), hint(address))
ASYNC(cuMemPrefetchBatchAsync, (const word *addresses), hint(*addresses))
ASYNC(cuMemDiscardBatchAsync, (const word *addresses), hint(*addresses))
ASYNC(cuMemDiscardAndPrefetchBatchAsync, (const word *addresses), hint(*addresses))
ASYNC(cuStreamAttachMemAsync, (word a, word address), hint(address))

/* Of 4 channels of 4 bytes. */
DEFINE(cuArrayCreate_v2, (void **array, const size_t *width), NEEDS_ALL, allocate_memory(array, *width * 16, FAKE_DEVICE_MEMORY, current_context()))

DEFINE(cuMemAllocHost, (void **address, unsigned int size), NEEDS_ALL, options.legacy_fails ? CUDA_ERROR_INVALID_CONTEXT : allocate_host(address, size, 0))
DEFINE(cuMemHostRegister, (void *address, size_t size, unsigned int flags), NEEDS_ALL, register_host(address, size, flags))
DEFINE(cuCtxCreate_v3, (CUcontext *context, word a, word b, word c, CUdevice device), NEEDS_HEALTH, create_context(context, device))
DEFINE(cuCtxCreate_v4, (CUcontext *context, word a, word b, CUdevice device), NEEDS_HEALTH, create_context(context, device))
DEFINE(cuCtxDestroy, (CUcontext context), NEEDS_NOTHING, destroy_context(context))
DEFINE(cuCtxDetach, (CUcontext context), NEEDS_NOTHING, destroy_context(context))
DEFINE(cuDevicePrimaryCtxReset, (CUdevice device), NEEDS_NOTHING, check_device(device) ?: reset_primary(device))

#define ON(stream, work) ((stream) = STREAM(stream), resolve_stream(&(stream)) ?: (work))
ASYNC(cuStreamBeginCapture, (CUstream s), ON(s, begin_capture(s, CU_STREAM_CAPTURE_MODE_GLOBAL)))
ASYNC_PTSZ(cuStreamBeginCapture_v2, (CUstream s, CUstreamCaptureMode mode), ON(s, begin_capture(s, mode)))
ASYNC(cuStreamBeginRecaptureToGraph, (CUstream s, CUstreamCaptureMode mode), ON(s, begin_capture(s, mode)))
ASYNC(cuStreamBeginCaptureOfTomorrow, (CUstream s, CUstreamCaptureMode mode), ON(s, begin_capture(s, mode)))
ASYNC_PTSZ(cuStreamEndCapture, (CUstream s, CUgraph *graph), ON(s, end_capture(s, graph)))
/* clang-format on */

/* The latest version of a function comes last in the lists. */
static void *find_function(const char *name, uint64_t flags)
{
#define AS_ENTRY(function, parameters) { #function, (void *)(function) },
	static const struct {
		const char *name;
		void *address;
	} functions[] = { CUDA_FUNCTIONS(AS_ENTRY) CUDA_NEWER_FUNCTIONS(AS_ENTRY)
				  CUDA_MORE_FUNCTIONS(AS_ENTRY) CUDA_VERSIONED_FUNCTIONS(AS_ENTRY)
					  AS_ENTRY(cuMemcpyAsync, ) AS_ENTRY(cuGetProcAddress_v2, )
						  AS_ENTRY(cuMemcpyHtoDAsync_v2_ptsz, )
							  AS_ENTRY(cuMemcpyDtoHAsync_v2_ptsz, )
								  AS_ENTRY(cuMemcpyAsync_ptsz, ) };
	size_t length = strlen(name);
	void *found = NULL;

	for (size_t i = 0; i < sizeof(functions) / sizeof(functions[0]); i++)
		if (strcspn(functions[i].name, "_") == length &&
		    strncmp(functions[i].name, name, length) == 0 &&
		    (flags & PER_THREAD_FLAG || !strstr(functions[i].name, "_ptsz")))
			found = functions[i].address;
	return found;
}

CUresult cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags,
			     int *status)
{
	*found = find_function(name, flags);
	if (status)
		*status = !*found;
	return CUDA_SUCCESS;
}

CUDA_AS_PROTOTYPE(cuGetProcAddress, (const char *, void **, int, uint64_t))
CUresult cuGetProcAddress(const char *name, void **found, int version, uint64_t flags)
{
	return (*found = find_function(name, flags)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* A copy that no library which wraps the driver has heard of. */
DEFINE(cuMemcpyOfTomorrowAsync, (word to, word from, size_t size, CUstream stream), NEEDS_CONTEXT,
       COPY(to, EITHER, from, EITHER, stream))
/* NOLINTEND(misc-unused-parameters) */
