/* pool.h - the areas of one placement, shared by all allocators that ask for it. */
#ifndef PIN_POOL_H
#define PIN_POOL_H

#include "heap/class.h"
#include "heap/extent.h"

/* Index 0 is no pool.  The map has eight bits for it. */
enum { PIN_POOL_MALLOC = 1, PIN_POOL_FIRST, PIN_POOL_LIMIT = 256 };

/* A free small block. */
struct pin_slot {
	void *block;
	pin_state_word *state;
};

/* What the threads share of one size class. */
struct pin_central {
	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	uint32_t stacked;        /* under lock */
	struct pin_slot *stack;  /* under lock; batches on their way between threads */
	struct pin_list partial; /* under lock; slabs that have free blocks */
	size_t blocks_out;       /* under lock; of their slabs */
	_Atomic size_t slab_bytes;
};

/* Pools are never freed. */
struct pin_pool {
	struct pin_placement placement;
	uint8_t index;
	bool has_whole_blocks; /* each large block is an area, so that its stripes start with it */

	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	size_t large_bytes;          /* under lock */
	size_t peak_large_bytes;     /* under lock; since the last trim */
	size_t idle_bytes;           /* under lock */
	struct pin_queue idle;       /* under lock */
	struct pin_list areas;       /* under lock */
	struct pin_area *open;       /* under lock; the area that mlock is advancing through */
	_Atomic size_t bytes;        /* written under lock; ready in areas that are not retired */
	_Atomic size_t shared_bytes; /* likewise, in those that are shared */
	_Atomic size_t peak_bytes;   /* the most of `bytes` since the last trim */
	struct pin_extents extents;

	_Atomic uint32_t is_growing;
	_Atomic uint32_t flushes_since_growth;
	struct pin_central centrals[PIN_CLASS_COUNT];
};

/* Finds or makes the pool of a placement. */
PIN_PRIVATE struct pin_pool *pin_pool_for(const struct pin_placement *placement,
					  struct pin_error *error);

/* NULL if there is none.  pin_pool_after(NULL) is the first. */
struct pin_pool *pin_pool_at(unsigned int index);
struct pin_pool *pin_pool_after(const struct pin_pool *pool);

#define pin_for_each_pool(pool) \
	for (struct pin_pool * (pool) = pin_pool_after(NULL); (pool); (pool) = pin_pool_after(pool))

void pin_pools_fork(enum pin_fork_phase phase);

#endif
