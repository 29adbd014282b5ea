/* player-hazards.c - the situations in which pinning on use could deadlock or go stale.
 *
 * A random program seldom meets them, so each is set up on purpose.  Every line of the transcript
 * begins with the hazard's name. */
#include "tool/selftest/driver.h"
#include "tool/selftest/player.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { IN_STREAM_ORDER = 1 };

static CUstream other_stream; /* it does not wait for the legacy stream */

static void observe_block(struct lane *lane)
{
	observe_memory(lane, "block", lane->block, lane->size);
}

static void download(struct lane *lane)
{
	GPU_CALL(cuMemcpyDtoH_v2, lane->block, lane->device, BLOCK_SIZE);
}

/* The child lives, and so shares the pages, while the parent writes and copies. */
static void fork_moves_pages(struct lane *lane)
{
	int gate[2];
	char byte;

	if (pipe(gate) != 0)
		give_up("cannot make a pipe");
	pid_t child = fork_child();

	if (child == 0) {
		close(gate[1]);
		if (read(gate[0], &byte, 1) == 0)
			observe_block(lane);
		_exit(0);
	}
	scribble(lane, lane->block, BLOCK_SIZE);
	GPU_CALL(cuMemcpyHtoD_v2, lane->device, lane->block, BLOCK_SIZE);
	observe_device(lane);
	memset(lane->block, 0, BLOCK_SIZE);
	download(lane);
	observe_block(lane);
	close(gate[1]);
	close(gate[0]);
	observe(lane, "child: %d", await_child(child));
}

static void upload_behind_stall(struct lane *lane)
{
	stall(lane->stream);
	upload_and_overwrite(lane, COPY_SIZE);
	resume(lane);
}

/* The pause lets another thread get into the driver, and the query shows if it keeps us out. */
static void go_on_and_resume(struct lane *lane)
{
	pause_for(0.1);
	GPU_CALL(cuStreamSynchronize, lane->stream);
	resume(lane);
}

/* Blocks of another size, so that none has been registered yet. */
static void register_beside_stall(struct lane *lane)
{
	new_block_of(lane, 2 * BLOCK_SIZE);
	stall(other_stream);
	for (size_t done = 0; done < 3 * lane->size; done += BLOCK_SIZE) {
		GPU_CALL(cuMemcpyHtoDAsync_v2, lane->device, lane->block + done % lane->size,
			 BLOCK_SIZE, lane->stream);
		GPU_CALL(cuStreamSynchronize, lane->stream);
	}
	go_on_and_resume(lane);
}

static void batch_behind_stall(struct lane *lane)
{
	for (int order = IN_STREAM_ORDER; order <= CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
	     order++) {
		struct cuda_copy_attributes attributes = { .access_order = order };

		stall(lane->stream);
		CALL(lane, "cuMemcpyBatchAsync_v2", AT(&lane->device), AT(&lane->block),
		     AT(&(size_t){ 4096 }), 1, AT(&attributes), AT(&(size_t){ 0 }), 1,
		     AT(lane->stream));
		if (order != IN_STREAM_ORDER)
			scribble(lane, lane->block, 4096);
		resume(lane);
	}
}

static void capture_upload(struct lane *lane)
{
	CUgraph graph;

	GPU_CALL(cuStreamBeginCapture_v2, lane->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
	CALL(lane, "cuMemcpyHtoDAsync_v2", lane->device, AT(lane->block), COPY_SIZE,
	     AT(lane->stream));
	GPU_CALL(cuStreamEndCapture, lane->stream, &graph);
	GPU_CALL(cuGraphDestroy, graph);
}

static void capture_beside_stall(struct lane *lane)
{
	stall(other_stream);
	capture_upload(lane);
	resume(lane);
}

/* A block that a graph has named is not kept for the next. */
static void free_beside_stall(struct lane *lane)
{
	capture_upload(lane);
	stall(other_stream);
	new_block_of(lane, BLOCK_SIZE);
	go_on_and_resume(lane);
}

static void fill_block_late(void *lane)
{
	pause_for(0.05);
	memset(((struct lane *)lane)->block, 7, COPY_SIZE);
}

/* Where the driver reads the source early, either result is right. */
static void host_to_host(struct lane *lane)
{
	static char pageable[COPY_SIZE];
	char *const destinations[] = { pageable, lane->pinned };

	for (size_t i = 0; i < PIN_COUNT_OF(destinations); i++) {
		memset(lane->block, 1, COPY_SIZE);
		GPU_CALL(cuLaunchHostFunc, lane->stream, fill_block_late, lane);
		CALL(lane, "cuMemcpyAsync", AT(destinations[i]), AT(lane->block), COPY_SIZE,
		     AT(lane->stream));
		GPU_CALL(cuStreamSynchronize, lane->stream);
		observe(lane, "%s",
			memchr(destinations[i], 1, COPY_SIZE) ? "read early" ANYTHING_GOES
							      : "read in stream order");
	}
}

/* Each of the two has no work of its own, and waits for the other's. */
static void idle_behind_stall(struct lane *lane)
{
	CUstream own = lane->stream;
	CUstream pair[2] = { NULL };

	GPU_CALL(cuStreamCreate, &pair[1], 0);
	for (int stalled = 0; stalled < 2; stalled++) {
		lane->stream = pair[!stalled];
		stall(pair[stalled]);
		upload_and_overwrite(lane, COPY_SIZE);
		resume(lane);
	}
	lane->stream = own;
}

static void legacy_allocation(struct lane *lane)
{
	static const char *const names[] = { "cuMemAllocHost_v2", "cuMemAllocHost" };

	for (size_t i = 0; i < PIN_COUNT_OF(names); i++) {
		void *memory = NULL;

		if (CALL(lane, names[i], AT(&memory), COPY_SIZE) == CUDA_SUCCESS)
			CALL(lane, "cuMemFreeHost", AT(memory));
	}
}

/* The check then expects the summary to have no direct copy. */
static void kernels_use_blocks(struct lane *lane)
{
	int can_use = 0;

	GPU_TRY(cuDeviceGetAttribute, &can_use, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
		gpu.device);
	observe(lane, "%s", can_use ? KERNELS_USE_PAGEABLE : "kernels cannot");
}

static void free_during_recapture(struct lane *lane)
{
	CUgraph graph;
	void *memory;

	GPU_CALL(cuGraphCreate, &graph, 0);
	GPU_CALL(cuMemHostAlloc, &memory, COPY_SIZE, 0);
	bool has_begun = CALL(lane, "cuStreamBeginRecaptureToGraph", AT(lane->stream),
			      CU_STREAM_CAPTURE_MODE_RELAXED, AT(graph)) == CUDA_SUCCESS;
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	GPU_CALL(cuThreadExchangeStreamCaptureMode, &mode);
	CALL(lane, "cuMemFreeHost", AT(memory));
	GPU_CALL(cuThreadExchangeStreamCaptureMode, &mode);
	if (has_begun)
		CALL(lane, "cuStreamEndCapture", AT(lane->stream), AT(&graph));
}

static double seconds_of_this_thread(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void wait_asleep(struct lane *lane)
{
	const double seconds = 0.3;

	if (CALL(lane, "cuCtxSetFlags", CU_CTX_SCHED_BLOCKING_SYNC) != CUDA_SUCCESS)
		return;
	close_gate(seconds);
	GPU_CALL(cuLaunchHostFunc, NULL, wait_at_gate, NULL);
	double began = seconds_of_this_thread();

	download(lane);
	observe(lane, "%s",
		seconds_of_this_thread() - began > seconds / 6 ? "spins" ANYTHING_GOES : "sleeps");
}

void play_hazards(void)
{
	static const struct {
		const char *name;
		void (*meet)(struct lane *lane);
	} hazards[] = {
		{ "a fork", fork_moves_pages },
		{ "an upload on a stalled stream", upload_behind_stall },
		{ "copies beside a stalled stream", register_beside_stall },
		{ "a batch on a stalled stream", batch_behind_stall },
		{ "a capture beside a stalled stream", capture_beside_stall },
		{ "a free beside a stalled stream", free_beside_stall },
		{ "a copy from host to host", host_to_host },
		{ "an idle stream behind a stalled one", idle_behind_stall },
		{ "the legacy cuMemAllocHost", legacy_allocation },
		{ "kernels that use pageable memory", kernels_use_blocks },
		{ "a free during a recapture", free_during_recapture },
		{ "blocking synchronization", wait_asleep },
	};
	struct lane lane = { .seed = 1, .heading = "the start" };

	begin_play(&lane);
	GPU_CALL(cuStreamCreate, &lane.stream, CU_STREAM_NON_BLOCKING);
	GPU_CALL(cuStreamCreate, &other_stream, CU_STREAM_NON_BLOCKING);
	for (size_t i = 0; i < PIN_COUNT_OF(hazards); i++) {
		lane.heading = hazards[i].name;
		observe(&lane, "begins");
		start_afresh(&lane);
		hazards[i].meet(&lane);
	}
	lane.heading = NULL;
	new_block_of(&lane, 0);
}
