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
	size_t large_bytes;    /* under lock */
	size_t idle_bytes;     /* under lock */
	struct pin_list idle;  /* under lock; the latest first */
	struct pin_list areas; /* under lock */
	struct pin_area *open; /* under lock; the area that mlock is advancing through */
	_Atomic size_t bytes;  /* written under lock; ready in areas that are not retired */
	struct pin_extents extents;

	_Atomic uint32_t is_growing;
	_Atomic uint32_t flushes_since_growth;
	struct pin_central centrals[PIN_CLASS_COUNT];
};

/* A request for an extent. */
struct pin_want {
	size_t size;
	size_t alignment;
	size_t slab_of; /* for a slab, its blocks' size: fewer of them will do */
	uint16_t owner; /* for a large block */
	bool is_zero;   /* the answer: whether the extent is known to be */
};

static inline size_t pin_want_least(const struct pin_want *want)
{
	return want->slab_of ? pin_round_up(want->slab_of, PIN_GRANULE) : want->size;
}

/* Finds or makes the pool of a placement. */
PIN_PRIVATE struct pin_pool *pin_pool_for(const struct pin_placement *placement,
					  struct pin_error *error);

/* NULL if there is none.  pin_pool_after(NULL) is the first. */
struct pin_pool *pin_pool_at(unsigned int index);
struct pin_pool *pin_pool_after(const struct pin_pool *pool);

#define pin_for_each_pool(pool) \
	for (struct pin_pool * (pool) = pin_pool_after(NULL); (pool); (pool) = pin_pool_after(pool))

/* These serve a request from free extents, from the open area after locking up to `step` more
 * bytes of it, or from a new region.  The second sets no error code if there is no room. */
struct pin_extent *pin_pool_take(struct pin_pool *pool, struct pin_want *want, bool is_thorough);
struct pin_extent *pin_pool_advance(struct pin_pool *pool, struct pin_want *want, size_t step,
				    struct pin_error *error);
struct pin_extent *pin_pool_add(struct pin_pool *pool, struct pin_area *area,
				struct pin_want *want);

/* Adds an area that stays until pin_pool_trim() ends reservations. */
bool pin_pool_add_reserved(struct pin_pool *pool, struct pin_area *area);

/* Turns a taken extent into a slab, with `entry` in the map. */
void pin_pool_publish_slab(struct pin_extent *extent, struct pin_slab *slab, uint64_t entry);

/* Never calls a driver, and leaves errno alone. */
void pin_pool_give(struct pin_extent *extent);
bool pin_pool_resize(struct pin_extent *extent, size_t size);

/* Ends a walk that counted itself among the area's users. */
void pin_pool_leave(struct pin_area *area);

/* These give up idle areas, the oldest first.  Those that a device has are only discarded. */
void pin_pool_shed(struct pin_pool *pool, size_t bytes);
void pin_pool_trim(struct pin_pool *pool, bool ends_reservations);

/* The bytes that this thread has given up so far. */
size_t pin_pools_released(void);

/* Gives up idle areas until PINALLOC_CACHE_MAX holds. */
void pin_pools_keep_to_cap(void);
bool pin_pools_have_idle(void);

/* Cached blocks can keep a whole area from being seen to be idle.  If the user has set a cap,
 * this tells whether such areas alone could break it. */
bool pin_slabs_endanger_cap(void);

/* Stops handing out the spoiled areas' extents, and keeps their blocks from thread caches. */
void pin_pool_retire_spoiled(struct pin_pool *pool);

void pin_pools_fork(enum pin_fork_phase phase);

#endif
