/* player.c - the steps of the program, and their order. */
#include "tool/selftest/player.h"

#include "tool/selftest/driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 2, MOST_CHANGES_OF_CONTEXT = 2 };

static bool is_primary;

void new_block_of(struct lane *lane, size_t size)
{
	free(lane->block);
	lane->block = NULL;
	lane->size = size;
	if (size == 0)
		return;
	lane->block = pick(lane, 4) ? malloc(lane->size) : calloc(1, lane->size);
	if (!lane->block)
		give_up("out of memory");
	scribble(lane, lane->block, lane->size);
}

static void new_block(struct lane *lane)
{
	new_block_of(lane, BLOCK_SIZE);
}

/* Copies it often enough to have it registered. */
void warm(struct lane *lane)
{
	for (size_t done = 0; done < 2 * lane->size; done += BLOCK_SIZE)
		GPU_CALL(cuMemcpyHtoD_v2, lane->device, lane->block, BLOCK_SIZE);
	GPU_CALL(cuMemcpyHtoD_v2, lane->device, lane->block + lane->size - COPY_SIZE, COPY_SIZE);
	GPU_CALL(cuCtxSynchronize);
}

static void open_lane(struct lane *lane)
{
	const struct {
		size_t width;
		size_t height;
		int format;
		unsigned int channels;
	} floats = { COPY_SIZE / 16, 0, 0x20, 4 };

	GPU_CALL(cuCtxSetCurrent, lane->context);
	GPU_CALL(cuStreamCreate, &lane->stream, (unsigned int)pick(lane, 2));
	GPU_CALL(cuMemAlloc_v2, &lane->device, BLOCK_SIZE);
	GPU_CALL(cuMemHostAlloc, (void **)&lane->pinned, COPY_SIZE, 0);
	scribble(lane, lane->pinned, COPY_SIZE);
	if (CALL(lane, "cuArrayCreate_v2", AT(&lane->array), AT(&floats)) ||
	    CALL(lane, "cuMemcpyHtoA_v2", AT(lane->array), 0, AT(lane->pinned), COPY_SIZE))
		give_up("cannot make an array");
	warm(lane);
}

void observe_device(struct lane *lane)
{
	GPU_CALL(cuCtxSynchronize);
	GPU_CALL(cuMemcpyDtoH_v2, lane->pinned, lane->device, COPY_SIZE);
	observe_memory(lane, "device", lane->pinned, COPY_SIZE);
}

void upload_and_overwrite(struct lane *lane, size_t size)
{
	CALL(lane, "cuMemcpyHtoDAsync_v2", lane->device, AT(lane->block), size, AT(lane->stream));
	scribble(lane, lane->block, size);
}

static void copy_freely(struct lane *lane)
{
	for (size_t left = 1 + pick(lane, 6); left > 0; left--) {
		size_t size = 1 + pick(lane, BLOCK_SIZE >> pick(lane, 3) * 3);

		if (pick(lane, 3)) {
			upload_and_overwrite(lane, size);
			continue;
		}
		CALL(lane, "cuMemcpyDtoHAsync_v2", AT(lane->block), lane->device, size,
		     AT(lane->stream));
		observe_memory(lane, "block", lane->block, size);
	}
	GPU_CALL(cuStreamSynchronize, lane->stream);
}

static void upload_and_free(struct lane *lane)
{
	CALL(lane, "cuMemcpyHtoDAsync_v2", lane->device, AT(lane->block), BLOCK_SIZE,
	     AT(lane->stream));
	new_block(lane);
	observe_device(lane);
}

static void resize(struct lane *lane)
{
	size_t size = BLOCK_SIZE + pick(lane, 3) * pick(lane, BLOCK_SIZE);

	lane->block = realloc(lane->block, size);
	if (!lane->block)
		give_up("out of memory");
	if (size > lane->size)
		scribble(lane, lane->block + lane->size, size - lane->size);
	lane->size = size;
	observe_memory(lane, "resized", lane->block, size);
}

void stall(CUstream stream)
{
	close_gate(STALL_SECONDS);
	GPU_CALL(cuLaunchHostFunc, stream, wait_at_gate, NULL);
}

void resume(struct lane *lane)
{
	observe(lane, "%s",
		open_gate() ? "no call waited" : "a call waited for the stall" ANYTHING_GOES);
	observe_device(lane);
}

static void upload_behind_a_stall(struct lane *lane)
{
	stall(lane->stream);
	upload_and_overwrite(lane, pick(lane, 2) ? COPY_SIZE : 1 + pick(lane, COPY_SIZE));
	resume(lane);
}

static void free_block(void *lane)
{
	free(((struct lane *)lane)->block);
	((struct lane *)lane)->block = NULL;
}

static void free_in_a_host_function(struct lane *lane)
{
	upload_and_overwrite(lane, BLOCK_SIZE);
	GPU_CALL(cuLaunchHostFunc, lane->stream, free_block, lane);
	observe_device(lane);
	new_block(lane);
}

/* Nothing here depends on where an address is. */
static void ask_about(struct lane *lane, const char *base, size_t offset)
{
	const char *address = base + offset;
	int attributes[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_SIZE };
	uint64_t values[5] = { 0 };
	void *places[] = { &values[0], &values[1] };
	uintptr_t start = 0;

	CALL(lane, "cuPointerGetAttributes", 2, AT(attributes), AT(places), AT(address));
	CALL(lane, "cuPointerGetAttribute", AT(&values[2]), CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	     AT(address));
	CALL(lane, "cuMemGetAddressRange_v2", AT(&start), AT(&values[3]), AT(address));
	CALL(lane, "cuMemHostGetFlags", AT(&values[4]), AT(address));
	CALL(lane, "cuMemHostGetDevicePointer_v2", AT(&(CUdeviceptr){ 0 }), AT(address), 0);
	observe(lane, "begins there: %d", start == AT(base));
	observe_memory(lane, "answers", values, sizeof(values));
}

static void ask_about_block(struct lane *lane)
{
	ask_about(lane, lane->block, pick(lane, lane->size));
	CALL(lane, "cuMemHostUnregister", AT(lane->block));
	CALL(lane, "cuMemFreeHost", AT(lane->block));
}

static void register_with(struct lane *lane, const char *name)
{
	for (int round = 0; round < 2; round++)
		CALL(lane, name, AT(lane->block), lane->size, CU_MEMHOSTREGISTER_PORTABLE);
	CALL(lane, "cuMemHostGetFlags", AT(&(unsigned int){ 0 }), AT(lane->block));
	CALL(lane, "cuMemHostUnregister", AT(lane->block));
}

static void register_block(struct lane *lane)
{
	register_with(lane, "cuMemHostRegister_v2");
}

static void allocate_with(struct lane *lane, const char *name, size_t size, unsigned int flags)
{
	char *memory = NULL;

	if (CALL(lane, name, AT(&memory), size, flags) != CUDA_SUCCESS || size == 0)
		return;
	ask_about(lane, memory, pick(lane, size));
	scribble(lane, memory, size);
	GPU_CALL(cuMemcpyHtoDAsync_v2, lane->device, memory, size, lane->stream);
	GPU_CALL(cuStreamSynchronize, lane->stream);
	CALL(lane, "cuMemFreeHost", AT(memory + 1));
	CALL(lane, "cuMemFreeHost", AT(memory));
	if (!lane->is_quiet) /* no other thread can have got it since */
		CALL(lane, "cuMemHostGetFlags", AT(&(unsigned int){ 0 }), AT(memory));
}

static void allocate(struct lane *lane)
{
	static const char *const names[] = { "cuMemHostAlloc", "cuMemAllocHost",
					     "cuMemAllocHost_v2" };
	size_t size = pick(lane, 8) ? 2 + pick(lane, BLOCK_SIZE >> pick(lane, 12) / 2 * 2) / 2 : 0;

	allocate_with(lane, names[pick(lane, 3)], size, (unsigned int)pick(lane, 9));
}

/* Only the driver knows whether it allows an allocation during a capture. */
static void capture_with(struct lane *lane, const char *begin, const char *end, bool allocates)
{
	CUgraph graph = NULL;
	CUgraphExec executable;
	void *memory = NULL;

	if (CALL(lane, begin, AT(lane->stream), CU_STREAM_CAPTURE_MODE_GLOBAL) != CUDA_SUCCESS)
		return;
	CALL(lane, "cuMemcpyHtoDAsync_v2", lane->device, AT(lane->block), COPY_SIZE,
	     AT(lane->stream));
	if (allocates)
		CALL(lane, "cuMemHostAlloc", AT(&memory), COPY_SIZE, 0);
	CALL(lane, end, AT(lane->stream), AT(&graph));
	CALL(lane, "cuMemFreeHost", AT(memory));
	if (!graph)
		return;
	GPU_CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
	for (int round = 0; round < 2; round++) {
		warm(lane);
		scribble(lane, lane->block, COPY_SIZE);
		GPU_CALL(cuGraphLaunch, executable, lane->stream);
		observe_device(lane);
	}
	GPU_CALL(cuGraphExecDestroy, executable);
	GPU_CALL(cuGraphDestroy, graph);
}

static void capture(struct lane *lane)
{
	capture_with(lane, "cuStreamBeginCapture_v2", "cuStreamEndCapture", pick(lane, 4) == 0);
}

static void start_context(struct lane *lane, const char *name)
{
	is_primary = !name;
	if (name && CALL(lane, name, AT(&lane->context)) != CUDA_SUCCESS)
		is_primary = true;
	if (is_primary)
		CALL(lane, "cuDevicePrimaryCtxRetain", AT(&lane->context), 0);
	open_lane(lane);
}

/* It leaves an allocation for a pool to have. */
static void end_context(struct lane *lane, const char *name)
{
	allocate_with(lane, "cuMemHostAlloc", COPY_SIZE, 0);
	GPU_CALL(cuCtxSynchronize);
	CALL(lane, name, is_primary ? 0 : AT(lane->context));
	if (strstr(name, "Reset")) {
		CALL(lane, "cuDevicePrimaryCtxRetain", AT(&lane->context), 0);
		open_lane(lane);
		observe_device(lane);
		for (int count = 0, is_active = 1; count < 2 && is_active; count++) {
			CALL(lane, "cuDevicePrimaryCtxRelease_v2", 0);
			GPU_CALL(cuDevicePrimaryCtxGetState, 0, &(unsigned int){ 0 }, &is_active);
		}
	}
	GPU_CALL(cuCtxSetCurrent, NULL);
	CALL(lane, "cuMemHostAlloc", AT(&(void *){ NULL }), COPY_SIZE, 0);
}

static const char *const starts[] = { NULL, "cuCtxCreate_v2", "cuCtxCreate_v3", "cuCtxCreate_v4" };
static const char *const own_ends[] = { "cuCtxDestroy", "cuCtxDestroy_v2", "cuCtxDetach" };
static const char *const primary_ends[] = { "cuDevicePrimaryCtxRelease",
					    "cuDevicePrimaryCtxRelease_v2",
					    "cuDevicePrimaryCtxReset",
					    "cuDevicePrimaryCtxReset_v2" };

static void change_context_by(struct lane *lane, size_t end, size_t start)
{
	end_context(lane, is_primary ? primary_ends[end % PIN_COUNT_OF(primary_ends)]
				     : own_ends[end % PIN_COUNT_OF(own_ends)]);
	start_context(lane, starts[start]);
}

/* A context can take a second to make. */
static void change_context(struct lane *lane)
{
	static int changes;
	size_t end = pick(lane, 12);

	if (changes++ < MOST_CHANGES_OF_CONTEXT)
		change_context_by(lane, end, pick(lane, 2) ? 0 : pick(lane, PIN_COUNT_OF(starts)));
}

/* A child may not use the driver. */
static void fork_and_look(struct lane *lane)
{
	int status;

	fflush(stdout);
	pid_t child = fork();

	if (child == 0) {
		resize(lane);
		new_block(lane);
		_exit(fflush(stdout) != 0);
	}
	observe(lane, "child: %d", child > 0 && waitpid(child, &status, 0) == child ? status : -1);
}

static void *work_quietly(void *arg)
{
	static void (*const steps[])(struct lane *) = { copy_freely, copy_freely, upload_and_free,
							warm,        resize,      ask_about_block,
							allocate };
	struct lane *lane = arg;

	new_block(lane);
	open_lane(lane);
	for (int step = 0; step < 12; step++)
		steps[pick(lane, PIN_COUNT_OF(steps))](lane);
	observe_device(lane);
	free(lane->block);
	GPU_CALL(cuMemFreeHost, lane->pinned);
	return NULL;
}

static void work_on_threads(struct lane *lane)
{
	struct lane lanes[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		lanes[i] = (struct lane){ .seed = (unsigned int)pick(lane, RAND_MAX),
					  .context = lane->context,
					  .is_quiet = true };
		if (pthread_create(&threads[i], NULL, work_quietly, &lanes[i]) != 0)
			give_up("cannot start a thread");
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		observe_memory(lane, "thread", &lanes[i].digest, sizeof(lanes[i].digest));
	}
}

static void use_some_form(struct lane *lane)
{
	size_t choices = pick(lane, 8);

	use_form(lane, pick(lane, pick(lane, 4) ? form_count / 3 : form_count), choices & 1,
		 choices & 2, choices & 4);
}

void start_afresh(struct lane *lane)
{
	new_block(lane);
	warm(lane);
}

static void try_everything(struct lane *lane)
{
	static const char *const captures[][2] = {
		{ "cuStreamBeginCapture", "cuStreamEndCapture" },
		{ "cuStreamBeginCapture_ptsz", "cuStreamEndCapture_ptsz" },
		{ "cuStreamBeginCapture_v2", "cuStreamEndCapture" },
		{ "cuStreamBeginCapture_v2_ptsz", "cuStreamEndCapture_ptsz" },
	};

	for (size_t form = 0; form < form_count; form++) {
		for (int choices = 0; choices < 4; choices++) {
			if (is_graph_form(form))
				new_block(lane);
			else
				start_afresh(lane);
			use_form(lane, form, choices & 1, choices & 2, pick(lane, 2));
		}
	}
	for (size_t i = 0; i < 2 * PIN_COUNT_OF(captures); i++) {
		start_afresh(lane);
		allocate_with(lane, "cuMemHostAlloc", COPY_SIZE, 0);
		capture_with(lane, captures[i / 2][0], captures[i / 2][1], i % 2);
	}
	start_afresh(lane);
	ask_about_block(lane);
	register_with(lane, "cuMemHostRegister");
	start_afresh(lane);
	register_block(lane);
	allocate_with(lane, "cuMemAllocHost", 3000, 0);
	allocate_with(lane, "cuMemAllocHost_v2", 3000, 0);
	start_afresh(lane);
	for (size_t end = 0; end < PIN_COUNT_OF(primary_ends); end++)
		change_context_by(lane, end, 0);
	for (size_t start = 1; start <= PIN_COUNT_OF(starts); start++)
		change_context_by(lane, start, start % PIN_COUNT_OF(starts));
}

void begin_play(struct lane *lane)
{
	gpu_find(0);
	if (!gpu.cuGraphInstantiateWithFlags || !find_function(lane, "cuArrayCreate_v2")) {
		puts("the driver is older than CUDA 11.4");
		exit(STATUS_CANNOT_PLAY);
	}
	new_block(lane);
	start_context(lane, NULL);
}

void play(unsigned int seed, int steps)
{
	static void (*const choices[])(struct lane *) = {
		copy_freely,
		copy_freely,
		copy_freely,
		use_some_form,
		use_some_form,
		use_some_form,
		warm,
		warm,
		warm,
		start_afresh,
		upload_and_free,
		resize,
		upload_behind_a_stall,
		upload_behind_a_stall,
		free_in_a_host_function,
		ask_about_block,
		register_block,
		allocate,
		allocate,
		capture,
		change_context,
		fork_and_look,
		work_on_threads,
	};
	struct lane lane = { .seed = seed };

	begin_play(&lane);
	if (seed == 0)
		try_everything(&lane);
	for (int step = 0; seed != 0 && step < steps; step++)
		choices[pick(&lane, PIN_COUNT_OF(choices))](&lane);
	free(lane.block);
}
