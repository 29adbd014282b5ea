/* cuda_double_buffer.c - fill one pinned buffer while the GPU copies the other.
 *
 * Each buffer is freed as soon as its copy is queued.  A hold keeps it from being handed out again
 * until that copy is done, so the program tracks no buffers and no events.
 *
 *   cc cuda_double_buffer.c -I/usr/local/cuda/include $(pkg-config --cflags --libs pinalloc) -lcuda
 */
#include <cuda.h>
#include <pinalloc.h>

#include <stdio.h>
#include <stdlib.h>

enum { STREAMS = 2, CHUNKS = 16, CHUNK_WORDS = 64 * 1024, WORDS = CHUNKS * CHUNK_WORDS };

#define CUDA(call) check_cuda((call), #call)

static void check_cuda(CUresult result, const char *call)
{
	if (result != CUDA_SUCCESS) {
		fprintf(stderr, "%s failed with error %d\n", call, (int)result);
		exit(EXIT_FAILURE);
	}
}

static void check_pinalloc(int succeeded)
{
	if (!succeeded) {
		fprintf(stderr, "pinalloc: %s\n", pin_last_error());
		exit(EXIT_FAILURE);
	}
}

static void upload_chunk(CUdeviceptr array, uint32_t first, CUstream stream)
{
	size_t size = CHUNK_WORDS * sizeof(uint32_t);
	uint32_t *buffer = pin_alloc(size, NULL);

	check_pinalloc(buffer != NULL);
	for (uint32_t i = 0; i < CHUNK_WORDS; i++)
		buffer[i] = first + i;
	CUDA(cuMemcpyHtoDAsync(array + first * sizeof(uint32_t), buffer, size, stream));
	pin_free_after(buffer, "cuda", (uintptr_t)stream);
}

static void upload(CUdeviceptr array)
{
	CUstream streams[STREAMS];

	for (int i = 0; i < STREAMS; i++)
		CUDA(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
	for (uint32_t chunk = 0; chunk < CHUNKS; chunk++) {
		CUstream stream = streams[chunk % STREAMS];

		/* Only to stay two buffers ahead; the holds alone make it safe. */
		CUDA(cuStreamSynchronize(stream));
		upload_chunk(array, chunk * CHUNK_WORDS, stream);
	}
	check_pinalloc(pin_wait_holds() == 0);
	for (int i = 0; i < STREAMS; i++)
		CUDA(cuStreamDestroy(streams[i]));
}

static int count_wrong_words(CUdeviceptr array)
{
	static uint32_t copy[WORDS];
	int wrong = 0;

	CUDA(cuMemcpyDtoH(copy, array, sizeof(copy)));
	for (uint32_t i = 0; i < WORDS; i++)
		wrong += copy[i] != i;
	return wrong;
}

int main(void)
{
	CUdevice device;
	CUcontext context;
	CUdeviceptr array;

	CUDA(cuInit(0));
	CUDA(cuDeviceGet(&device, 0));
	CUDA(cuDevicePrimaryCtxRetain(&context, device));
	CUDA(cuCtxSetCurrent(context));
	CUDA(cuMemAlloc(&array, WORDS * sizeof(uint32_t)));

	upload(array);
	int wrong = count_wrong_words(array);

	printf("copied %d chunks to the GPU: %d of %d words wrong\n", CHUNKS, wrong, WORDS);
	CUDA(cuMemFree(array));
	CUDA(cuDevicePrimaryCtxRelease(device));
	return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
