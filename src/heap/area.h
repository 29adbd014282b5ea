/* area.h - add areas to a pool, hand out and take back their extents, and give them up.
 *
 * None of it calls a driver, and none of it decides that memory should go back, except that an
 * area goes as soon as it is empty if it is retired or has holes, or during a sweep. */
#ifndef PIN_AREA_H
#define PIN_AREA_H

#include "heap/pool.h"

/* A block from a larger area is not stashed, as it would keep all of that from being idle. */
#define PIN_LARGEST_STASHED_FROM (32 * PIN_MIB)

/* Tells the engine that there may be memory to give back.  It is set to the time, which is never 0,
 * when this thread empties an area, frees an area's last slab, or leaves a pool with quotas that
 * are too large. The engine checks it after each call into the heap, and clears it. */
extern PIN_TLS uint64_t pin_area_emptied_at;

/* Of the pinned areas that have slabs, whose cached blocks may hide that they are idle. */
extern _Atomic size_t pin_slab_area_bytes;

/* Serves a request from the free extents. */
struct pin_extent *pin_pool_take(struct pin_pool *pool, struct pin_want *want, size_t looks);

/* These serve it after locking up to `step` more bytes: of a hole, or at the end of the open area.
 * They set no error code if there is no room there. */
struct pin_extent *pin_pool_refill(struct pin_pool *pool, struct pin_want *want, size_t step,
				   struct pin_error *error);
struct pin_extent *pin_pool_advance(struct pin_pool *pool, struct pin_want *want, size_t step,
				    struct pin_error *error);

/* Serves it from a new region.  Without a request, the area stays until reservations end. */
struct pin_extent *pin_pool_add(struct pin_pool *pool, struct pin_area *area, struct pin_want *want,
				bool is_open);

/* Turns a taken extent into a slab of `count` blocks, with `entry` in the map. */
void pin_pool_publish_slab(struct pin_extent *extent, struct pin_slab *slab, size_t count,
			   uint64_t entry);

/* Enters in the map that a slab has moved to that home. */
void pin_pool_move_slab(const struct pin_extent *extent, size_t home);

/* `count` is how many blocks it was cut into. */
void pin_pool_give(struct pin_extent *extent, size_t count);
bool pin_pool_resize(struct pin_extent *extent, size_t size);

/* The quotas of a pool's stashes may add up to a fixed amount, and as much again as is in use.  The
 * second says whether so much has been freed since that they are a third over that. */
bool pin_pool_grant_quota(struct pin_pool *pool, size_t bytes);
bool pin_pool_has_excess_quotas(const struct pin_pool *pool);

/* Add a large block to its pool's figures, and take it out of them. */
void pin_pool_count_block(struct pin_extent *extent) PIN_REQUIRES(pin_any_pool_lock);
void pin_pool_uncount_block(const struct pin_extent *extent) PIN_REQUIRES(pin_any_pool_lock);

/* Stops handing out the spoiled areas' extents, and keeps their blocks from thread caches. */
void pin_pool_retire_spoiled(struct pin_pool *pool);

/* It will be released as soon as it is empty. */
void pin_area_retire(struct pin_area *area);

/* The bytes that this thread has taken out of pools so far. */
size_t pin_pools_released(void);

/* NULL if none is idle.  Sizes are told apart only by their logarithm. */
enum pin_idle_choice { PIN_SMALLEST_IDLE, PIN_LARGEST_IDLE, PIN_OLDEST_IDLE };
struct pin_area *pin_pool_idle_area(struct pin_pool *pool, enum pin_idle_choice choice)
	PIN_REQUIRES(pin_any_pool_lock);

/* Takes an empty area out of its pool, and leaves its region to the backlog. */
void pin_area_discard(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock);

void pin_area_end_reservation(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock);

/* Gives back the free pages of an area that is in use.  A driver cannot let go of a part. */
void pin_area_trim(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock);

#endif
