/* cuda-fake.h - what the files of the fake libcuda share.
 *
 * Handles are never freed, so that the use of a dead one can be told.  All
 * state is under the driver's lock. */
#ifndef FAKE_CUDA_FAKE_H
#define FAKE_CUDA_FAKE_H

#include "cuda-api.h"
#include "cuda-control.h"
#include "fake-driver.h"

#include <pthread.h>

CUDA_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_NEWER_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_MORE_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_POOL_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_CONTEXT_EVENT_FUNCTION(CUDA_AS_PROTOTYPE)
CUDA_VERSIONED_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_USER_OBJECT_FUNCTIONS(CUDA_AS_PROTOTYPE)

CUDA_AS_PROTOTYPE(cuGetProcAddress_v2, (const char *, void **, int, uint64_t, int *))
CUDA_AS_PROTOTYPE(cuLogsCurrent, (unsigned int *, unsigned int))

enum { MAX_DEVICES = 16 };

/* What a call needs, beyond a running driver. */
enum needs {
	NEEDS_NOTHING = 0,
	NEEDS_HEALTH = 1,  /* no earlier device fault */
	NEEDS_CONTEXT = 2, /* a live current one */
	NEEDS_NO_CAPTURE = 4,
	NEEDS_ALL = 7
};

#define CUDA_CALL(needs, work) FAKE_CALL(admit(needs) ?: (work))

/* Defines a function that no header declares. */
#define DEFINE(name, parameters, needs, work)  \
	CUDA_AS_PROTOTYPE(name, parameters)    \
	CUresult name parameters               \
	{                                      \
		return CUDA_CALL(needs, work); \
	}

/* Stores a result, as the work of a call. */
#define GIVE(destination, value) \
	((destination) ? (*(destination) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

struct CUctx_st {
	CUcontext next;
	CUdevice device;
	unsigned long long id; /* 0 while it is not alive */
	bool is_primary;
	bool is_green;
	int references;
	unsigned int flags;
};

struct CUstream_st {
	CUstream next;
	CUcontext context; /* NULL once that has ended */
	CUstream alias;    /* the special handle that names it, if any */
	pthread_t thread;  /* whose per-thread stream it is, or who captures it */
	bool is_blocking;
	bool is_paused;
	bool is_destroyed;
	CUstreamCaptureStatus capture;
	CUstreamCaptureMode capture_mode;
	CUgraph graph; /* that it is capturing */
};

struct CUevent_st {
	CUevent next;
	CUcontext context; /* NULL once destroyed */
	bool is_captured;
	bool is_blocking;
	bool covers_context; /* and so all its work up to the ticket */
	uint64_t ticket;     /* of its last record */
};

/* One queued operation; with no field set it only marks a place, and with no source it clears. */
struct work {
	struct work *next;
	uint64_t ticket;
	CUstream stream;
	void (*callback)(void *arg);
	void *arg;
	bool is_internal; /* the callback is the fake's, and runs under the lock */
	char *destination;
	const char *source;
	size_t size;
	bool owns_source;
};

/* cuda-device.c */
extern struct options {
	int devices;
	size_t max_pinned;
	bool dontfork, shutdown_unmaps, survive_reset, reuse_handles, free_waits;
	bool page_conflicts, whole_pages, base_pointers_only, no_registration_ids;
	bool unregister_waits, pin_waits, waits_shut_out, early_host_copies, query_sees_legacy;
	bool legacy_fails, blind_events;
} options;
CUresult admit(enum needs needs);
bool has_init_failed(void);
void take_time(const char *option); /* as many milliseconds as it says */

/* For a call that pins or unpins. */
void wait_for_device(void);
CUresult check_device(CUdevice device);
int attribute_of(CUdevice device, CUdevice_attribute attribute);
bool all_devices_have(CUdevice_attribute attribute);

/* cuda-context.c */
CUresult check_current_context(void);
CUcontext current_context(void);
void check_context_handle(CUcontext context);
CUcontext owning_context(CUcontext context); /* a green one's primary, else itself */
CUresult release_primary(CUdevice device);
CUresult reset_primary(CUdevice device);
CUresult create_context(CUcontext *context, CUdevice device);
CUresult destroy_context(CUcontext context);
int primary_references(CUdevice device);
int contexts_started(void);
int live_contexts(CUdevice device);
int context_depth(void);
CUcontext new_green_context(CUdevice device);

/* cuda-memory.c */
CUresult allocate_memory(void **address, size_t size, enum fake_kind kind, CUcontext owner);
CUresult allocate_host(void **address, size_t size, unsigned int flags);
CUresult register_host(char *address, size_t size, unsigned int flags);
void drop_range(struct fake_range *range);
void drop_memory_of(CUcontext context);
void unmap_at_shutdown(void);
struct fake_range *range_at(CUdeviceptr address, char **host_address);

/* cuda-copy.c */
enum place { HOST, DEVICE, EITHER };

struct side {
	CUdeviceptr address;
	enum place place;
};

#define SIDE(address, place) ((struct side){ (uintptr_t)(address), place })

CUresult copy(struct side to, struct side from, size_t size, CUstream stream);
CUresult fill(CUdeviceptr to, size_t size, CUstream stream);
CUresult finish_stream(CUstream stream);
int copies(bool direct);

/* cuda-graph.c */
CUgraph new_graph(void);
void capture_work(CUgraph graph, const struct work *work);
CUresult destroy_graph(CUgraph graph);

/* cuda-stream.c */
CUresult resolve_stream(CUstream *stream);
CUresult resolve_stream_for_work(CUstream *stream);
CUresult capture_status(CUstream stream, CUstreamCaptureStatus *status);
CUresult exchange_capture_mode(CUstreamCaptureMode *mode);
CUresult check_no_capture(void);
CUresult spoil_captures_of(CUcontext context); /* gives success if there is none */
CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode);
CUresult end_capture(CUstream stream, CUgraph *graph);
void drop_streams_of(CUcontext context);
void pause_stream(CUstream stream, bool paused);

/* cuda-event.c */
CUresult record_context(CUcontext context, CUevent event);
void drop_events_of(CUcontext context);
int live_events(void);

/* cuda-queue.c */
uint64_t queue_work(CUstream stream, struct work work); /* gives its ticket */
uint64_t queue_last_ticket(CUstream stream, bool is_own_only);
uint64_t queue_last_ticket_of(CUcontext context, uint64_t at_most);
CUresult queue_poll(uint64_t ticket);
CUresult queue_wait(uint64_t ticket);
CUresult queue_drain(CUcontext context); /* NULL for all */
void queue_drop(CUcontext context);      /* NULL for all */
bool queue_uses(const struct fake_range *range);
bool is_in_callback(void);

#endif
