/* area.h - add areas to a pool, hand out and take back their extents, and give them up.
 *
 * None of it calls a driver. */
#ifndef PIN_AREA_H
#define PIN_AREA_H

#include "heap/pool.h"

/* From this size, a request that finds no room gets a region of its own.  Smaller ones share
 * regions of at most PIN_MOST_STEP. */
#define PIN_OWN_REGION_FROM PIN_MIB
#define PIN_MOST_STEP (32 * PIN_MIB)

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

enum pin_search {
	PIN_SEARCH_QUICK,
	PIN_SEARCH_THOROUGH,
	PIN_SEARCH_DESPERATE /* also cuts a small extent from a huge idle area */
};

/* These serve a request from free extents, from the open area after locking up to `step` more
 * bytes of it, or from a new region.  The second sets no error code if there is no room. */
struct pin_extent *pin_pool_take(struct pin_pool *pool, struct pin_want *want,
				 enum pin_search search);
struct pin_extent *pin_pool_advance(struct pin_pool *pool, struct pin_want *want, size_t step,
				    struct pin_error *error);
struct pin_extent *pin_pool_add(struct pin_pool *pool, struct pin_area *area,
				struct pin_want *want);

/* Adds an area that stays until pin_pool_trim() ends reservations. */
bool pin_pool_add_reserved(struct pin_pool *pool, struct pin_area *area);

/* Turns a taken extent into a slab, with `entry` in the map. */
void pin_pool_publish_slab(struct pin_extent *extent, struct pin_slab *slab, uint64_t entry);

/* Leaves errno alone. */
void pin_pool_give(struct pin_extent *extent);
bool pin_pool_resize(struct pin_extent *extent, size_t size);

/* Ends a walk that counted itself among the area's users. */
void pin_pool_leave(struct pin_area *area);

/* Takes an area with no users out of its pool, whose lock is held, and gives the region up.  One
 * that a device has is only discarded.  Returns its size. */
size_t pin_area_release_and_unlock(struct pin_area *area);

/* Unlocks free ends of areas, if `coming` more bytes would make a new peak that is over a quarter
 * above the most that the pool has needed.  Only mlock can. */
void pin_pool_tighten(struct pin_pool *pool, size_t coming);

/* Gives up every idle area, and unlocks the free ends of others. */
void pin_pool_trim(struct pin_pool *pool, bool ends_reservations);

/* The bytes that this thread has given up so far. */
size_t pin_pools_released(void);

/* Stops handing out the spoiled areas' extents, and keeps their blocks from thread caches. */
void pin_pool_retire_spoiled(struct pin_pool *pool);

#endif
