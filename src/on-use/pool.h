/* pool.h - the driver's host allocations, kept for reuse in the context that made them.
 *
 * A buffer is one whole allocation, so that its start, flags and context read as the driver's own.
 * The program has it, or an upload is staged in it, or it is idle.  Those that the program does not
 * have count against the budget. */
#ifndef PIN_ON_USE_POOL_H
#define PIN_ON_USE_POOL_H

#include "base/ranges.h"
#include "on-use/contexts.h"

/* The flags of cuMemHostAlloc, or one of these. */
enum { FROM_ALLOC_HOST = 0x100, FOR_STAGING = 0x200 };

/* A buffer that is CLAIMED is one thread's. */
enum buffer_state { IDLE, LENT, CLAIMED, STAGING };

extern struct pin_mutex buffers_lock;

struct buffer {
	struct pin_span span PIN_GUARDED_BY(buffers_lock);
	struct context *context;
	unsigned int kind;
	char *base;
	size_t capacity;

	/* These are for the thread that has claimed it. */
	CUevent event; /* after the staged upload */
	bool is_charged;

	enum buffer_state state PIN_GUARDED_BY(buffers_lock);
	size_t size PIN_GUARDED_BY(buffers_lock);     /* that the program asked for */
	uint64_t serial PIN_GUARDED_BY(buffers_lock); /* of that request */
	uint64_t idle_since PIN_GUARDED_BY(buffers_lock);
	struct pin_link by_age PIN_GUARDED_BY(buffers_lock); /* idle or staging */
	struct pin_link by_size PIN_GUARDED_BY(buffers_lock);
};

/* What to ask the driver for, so that the buffer serves later requests too. */
size_t pool_capacity_for(size_t size);

/* These give the caller a claim, or NULL.  The second may ask the driver, in the current context.
 * The third records a new allocation.  The last takes back what the program was lent, and gets its
 * context.  A claim needs that context got. */
struct buffer *pool_claim_idle(struct context *context, unsigned int kind, size_t size);
struct buffer *pool_claim_stage(struct context *context, size_t size);
struct buffer *pool_claim_new(struct context *context, unsigned int kind, void *base,
			      size_t capacity);
struct buffer *pool_claim_lent(const void *base);

/* These end a claim.  pool_keep() leaves it to the caller if the budget or the cap has no room. */
void pool_lend(struct buffer *buffer, size_t size);
void pool_stage(struct buffer *buffer, CUevent event);
bool pool_keep(struct buffer *buffer);
void pool_forget(struct buffer *buffer);

/* What the program should believe of an address. */
struct belief {
	enum { NOT_POOLED, UNKNOWN, ALLOCATED } verdict;
	size_t size;
	uint64_t serial;
};

struct belief pool_describe(const void *address);

/* The rest may wait for the device.  They free the idle buffers that are too old or too many; all
 * that are idle; those of a context; and all, for good. */
void pool_decay(void);
void pool_trim(void);
void pool_leave(struct context *context, bool is_still_there);
void pool_close(void);

#endif
