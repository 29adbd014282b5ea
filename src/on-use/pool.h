/* pool.h - the driver's host allocations, kept for reuse in the context that made them.
 *
 * A buffer is one whole allocation, so that its start, flags and context read as the driver's own.
 * The program has it, or it is idle and counts against the budget. */
#ifndef PIN_ON_USE_POOL_H
#define PIN_ON_USE_POOL_H

#include "base/ranges.h"
#include "on-use/contexts.h"

/* The flags of cuMemHostAlloc, or this. */
enum { FROM_ALLOC_HOST = 0x100 };

/* A buffer that is CLAIMED is one thread's. */
enum buffer_state { IDLE, LENT, CLAIMED };

extern struct pin_mutex buffers_lock;

struct buffer {
	struct pin_span span PIN_GUARDED_BY(buffers_lock);
	struct context *context;
	unsigned int kind;
	char *base;
	size_t capacity;

	bool is_charged; /* for the thread that has claimed it */

	enum buffer_state state PIN_GUARDED_BY(buffers_lock);
	size_t size PIN_GUARDED_BY(buffers_lock);     /* that the program asked for */
	uint64_t serial PIN_GUARDED_BY(buffers_lock); /* of that request */
	uint64_t idle_since PIN_GUARDED_BY(buffers_lock);
	struct pin_link by_age PIN_GUARDED_BY(buffers_lock);
	struct pin_link by_size PIN_GUARDED_BY(buffers_lock);
};

/* What to ask the driver for, so that the buffer serves later requests too. */
size_t pool_capacity_for(size_t size);

/* These give the caller a claim, or NULL.  The second records a new allocation.  The last takes
 * back what the program was lent, and gets its context.  A claim needs that context got. */
struct buffer *pool_claim_idle(struct context *context, unsigned int kind, size_t size);
struct buffer *pool_claim_new(struct context *context, unsigned int kind, void *base,
			      size_t capacity);
struct buffer *pool_claim_lent(const void *base);

/* These end a claim.  pool_keep() leaves it to the caller if the budget or the cap has no room. */
void pool_lend(struct buffer *buffer, size_t size);
bool pool_keep(struct buffer *buffer);
void pool_forget(struct buffer *buffer);

/* What the program should believe of an address. */
struct belief {
	enum { NOT_POOLED, UNKNOWN, ALLOCATED } verdict;
	size_t size;
	uint64_t serial;
};

struct belief pool_describe(const void *address);

/* These may wait for the device.  They free the idle buffers that are too old or too many, with
 * `needs_lull` only during one; all that are idle; and those of a context. */
void pool_decay(bool needs_lull);
void pool_trim(void);
void pool_leave(struct context *context, bool is_still_there);

/* What the program has becomes an ordinary allocation of the driver's. */
void pool_close(void);

#endif
