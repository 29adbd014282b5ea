/* context.h - the CUDA contexts that the plugin has used, and whether they live.
 *
 * The program may reset or destroy a context at any time and nobody tells us,
 * while any use of a dead context's handle or events is undefined.  So each use
 * begins with context_check(), which touches neither. */
#ifndef PLUGIN_CUDA_CONTEXT_H
#define PLUGIN_CUDA_CONTEXT_H

#include "driver.h"

/* The status of a context that has ended. */
#define CONTEXT_GONE CUDA_ERROR_CONTEXT_IS_DESTROYED

/* A status of our own: the context is a green one, and gets no record. */
enum { CONTEXT_IS_GREEN = -2 };

extern struct pin_mutex contexts_lock;

/* An event, in use or in its context's pool. */
struct marker {
	struct marker *next;
	struct context *context;
	CUevent event;
};

/* One life of a context: a primary one that is reset and revived gets a new record. */
struct context {
	CUcontext handle;
	CUdevice device;
	bool is_retained;      /* it is primary, and we hold a reference */
	unsigned long long id; /* the witness's buffer id, or else the context's */
	uint64_t serial;       /* set as it enters the list */
	void *witness;         /* a tiny allocation that dies with it */

	struct context *next PIN_GUARDED_BY(contexts_lock);
	bool is_live PIN_GUARDED_BY(contexts_lock); /* it is in the list */
	size_t users PIN_GUARDED_BY(contexts_lock); /* the list is one */
	struct marker *pool PIN_GUARDED_BY(contexts_lock);
};

/* Finds or makes the record of the current context, which is `handle`.  Drop it
 * with context_put(). */
struct cuda_status context_of_current(CUcontext handle, struct context **context);

/* The same in one call of the driver, but only for a primary context that has a record.  NULL for
 * any other.  The capture mode must be relaxed. */
struct context *context_if_current(void);

/* Walks the contexts not known to be dead, newest first.  Start with NULL; it
 * drops `previous`. */
struct context *context_next(struct context *previous);

void context_get(struct context *context);
void context_put(struct context *context); /* calls no driver */

/* Success if it lives, CONTEXT_GONE if not; any other code leaves that open. */
struct cuda_status context_check(struct context *context);

/* Checks all, and gives the number that have died so far. */
uint64_t context_count_deaths(void);

/* Gives back all that the plugin holds in it.  It should be current. */
void context_close(struct context *context);

struct marker *context_take_marker(struct context *context); /* NULL if the pool is empty */
void context_pool_marker(struct marker *marker);

/* Retains a device's primary context.  Unless `may_start`, one that is not
 * active gives CONTEXT_GONE. */
struct cuda_status primary_retain(CUdevice device, bool may_start, CUcontext *handle);
void primary_release(CUdevice device);

#endif
