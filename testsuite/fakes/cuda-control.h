/* cuda-control.h - what the fake libcuda offers a test beyond fake.h.
 *
 * Queued work runs on a thread of the fake, and only once somebody has asked
 * about it, waited for it or queued a callback.  So a copy from pinned memory
 * is still pending when its call returns, and the first query says so.
 * Host allocations are dirty, and aligned to 256 bytes only.
 *
 * cuInit reads these variables, each with the prefix FAKE_CUDA_.  Most choose
 * between behaviours that a real driver may have.
 *
 *   DEVICES=N               default 1; 0 gives CUDA_ERROR_NO_DEVICE
 *   ATTRIBUTE_<a>[_<d>]=N   attribute a of all devices or of device d; -2
 *                           rejects it.  20=2 prohibits contexts, 20=3 finds
 *                           the device taken, 91=0 gives registered memory
 *                           another address, 99=0 forbids registering, 113=0
 *                           read-only registering, and 134 is the node
 *   BLANK_BUS_ID=1          a device's PCI address is empty
 *   MAX_PINNED=bytes        beyond it, CUDA_ERROR_OUT_OF_MEMORY
 *   DONTFORK=1              a child cannot reach host allocations, instead of
 *                           sharing them
 *   SHUTDOWN_UNMAPS=1       they vanish when the driver shuts down
 *   SURVIVE_RESET=1         portable ranges outlive their context
 *   FREE_WAITS=1            cuMemFreeHost waits for all queued work
 *   UNREGISTER_WAITS=1      so does cuMemHostUnregister
 *   PIN_WAITS=1             so do allocating and registering host memory
 *   WAITS_SHUT_OUT=1        those waits keep other threads out of the driver
 *   EARLY_HOST_COPIES=1     a copy from host to host reads a pageable source at
 *                           once, and not in stream order
 *   QUERY_SEES_LEGACY=1     cuStreamQuery counts the work of the streams that
 *                           this one has to wait for
 *   LEGACY_FAILS=1          the bare cuMemAllocHost refuses every context
 *   INIT_MS, CONTEXT_MS     how long cuInit and a new context take
 *   BLIND_EVENTS=1          a fault: an event waits only for its own stream, and
 *                           that of a context for nothing
 *   REUSE_HANDLES=1         a new context gets a destroyed one's handle
 *   PAGE_CONFLICTS=1        registrations may not share a page
 *   WHOLE_PAGES=1           a registration grows to page boundaries
 *   NO_REGISTRATION_IDS=1   a registration's buffer id is 0
 *   BASE_POINTERS_ONLY=1    no device pointer for an interior address */
#ifndef FAKE_CUDA_CONTROL_H
#define FAKE_CUDA_CONTROL_H

#include "fake.h"

/* The same fake without the functions that came after CUDA 9.1. */
#define FAKE_OLD_CUDA_FILE "/testsuite/fakes/old/.libs/libcuda.so.1"
/* The same fake with the log of errors that came with CUDA 12.9.  There, cuInit aborts in the child
 * of a process in which it has failed, as the real one crashes. */
#define FAKE_LOGGING_CUDA_FILE "/testsuite/fakes/logging/.libs/libcuda.so.1"
/* A library of that name with no function at all. */
#define FAKE_EMPTY_CUDA_FILE "/testsuite/fakes/empty/.libs/libcuda.so.1"

struct CUctx_st;
struct CUstream_st;

/* Exported as "fake_cuda_control". */
struct fake_cuda_control {
	/* A paused stream makes no progress, as behind a long kernel. */
	void (*pause_stream)(struct CUstream_st *stream, bool paused);
	/* A device fault: queued work is dropped, and further work fails with `error`. */
	void (*fault)(int error);

	int (*primary_references)(int device);
	int (*contexts_started)(void); /* primary or not, so far */
	int (*live_contexts)(int device);
	int (*copies)(bool direct); /* between host and device, so far: of pinned memory, or not */
	int (*live_events)(void);
	int (*context_depth)(void); /* of this thread's stack */

	/* As cuCtxFromGreenCtx gives it.  It refuses host memory; cuCtxDestroy ends it. */
	struct CUctx_st *(*new_green_context)(int device);
};

#endif
