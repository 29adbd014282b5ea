/* extent.h - divide areas into runs of granules, by best fit, with split and coalesce. */
#ifndef PIN_EXTENT_H
#define PIN_EXTENT_H

#include "heap/map.h"
#include "heap/state.h"
#include "region/region.h"

/* The lock of the pool that a record belongs to; see PIN_KNOWN_AS. */
extern struct pin_lock pin_any_pool_lock;
#define PIN_UNDER_POOL PIN_GUARDED_BY(pin_any_pool_lock)

#define PIN_LARGEST ((size_t)1 << (PIN_ADDRESS_BITS - 2))

enum __attribute__((packed)) pin_extent_kind {
	PIN_EXTENT_FREE,
	PIN_EXTENT_TAKEN, /* for a slab that is being set up */
	PIN_EXTENT_SLAB,
	PIN_EXTENT_LARGE,
	PIN_EXTENT_HOLE /* free, but not locked; see holes.h */
};

/* Invariant: no two free extents are neighbours. */
struct pin_extent {
	/* These change under the pool's lock, but only when the extent is free or its user asks. So
	 * its user can read them without. */
	char *base;
	size_t size;
	struct pin_area *area;

	struct pin_extent *before PIN_UNDER_POOL; /* neighbours in the area */
	struct pin_extent *after PIN_UNDER_POOL;
	union {
		/* Free: in its bin, unless the area is retired.  A hole: in its pool's list. */
		struct pin_link link PIN_UNDER_POOL;
		struct pin_slab *slab PIN_UNDER_POOL;
		size_t note; /* large: see pin_block_note() */
	};
	enum pin_extent_kind kind PIN_UNDER_POOL;
	pin_state_word state;        /* large */
	uint16_t bin PIN_UNDER_POOL; /* free */
};

/* A region as the heap sees it.  Its extents cover the bytes that are ready. */
struct pin_area {
	struct pin_region region;
	struct pin_pool *pool;
	struct pin_extent *first PIN_UNDER_POOL;
	struct pin_extent *last PIN_UNDER_POOL;

	/* From this offset on, it has never been handed out and is zero. */
	size_t untouched PIN_UNDER_POOL;
	size_t users PIN_UNDER_POOL;    /* extents in use */
	size_t smallest PIN_UNDER_POOL; /* of the extents handed out since it was last empty */
	size_t slabs PIN_UNDER_POOL;
	size_t slab_charge PIN_UNDER_POOL; /* what it adds to the bytes of areas with slabs */
	atomic_bool is_retired;            /* nothing more is handed out from it */
	atomic_bool is_altered;            /* a page of it has had marks */
	bool is_reserved PIN_UNDER_POOL;
	bool is_too_large_to_stash; /* too large for a stashed block to keep it from being idle */
	struct pin_link link PIN_UNDER_POOL;
	struct pin_link idle_link PIN_UNDER_POOL;
	uint64_t idle_since PIN_UNDER_POOL;
};

/* A request for an extent. */
struct pin_want {
	size_t size;
	size_t alignment;
	size_t largest_area;   /* unless it is reserved, or has served one as small */
	size_t slab_of;        /* for a slab, its blocks' size: fewer of them will do */
	struct pin_home *home; /* for a slab */
	size_t slack;          /* for a whole area, how much larger it may be */
	uint16_t owner;        /* of the block */

	/* The answers. */
	bool was_barred; /* there was room, but only in a larger area */
	bool is_zero;
};

static inline size_t pin_want_least(const struct pin_want *want)
{
	return want->slab_of ? pin_round_up(want->slab_of, PIN_GRANULE) : want->size;
}

/* Free extents by size: a row to each doubling, and 32 bins to a row. */
#define PIN_BIN_SHIFT 5
#define PIN_BIN_ROWS (PIN_ADDRESS_BITS - PIN_GRANULE_SHIFT - PIN_BIN_SHIFT + 1)

struct pin_extents {
	uint32_t rows_in_use;
	uint32_t bins_in_use[PIN_BIN_ROWS];
	struct pin_extent *spares; /* descriptors, linked through `after` */
	size_t spare_count;
	struct pin_list bins[PIN_BIN_ROWS << PIN_BIN_SHIFT];
};

/* Ensures the descriptors for one append and one take. */
bool pin_extents_stock(struct pin_extents *extents) PIN_REQUIRES(pin_any_pool_lock);

/* Looks at only so many extents of each bin, and so can miss a near fit. */
#define PIN_QUICK_LOOKS 8
struct pin_extent *pin_extents_find(struct pin_extents *extents, size_t size, struct pin_want *want,
				    size_t most_looks) PIN_REQUIRES(pin_any_pool_lock);

/* An area that is all free. */
struct pin_extent *pin_extents_find_whole(struct pin_extents *extents, const struct pin_want *want)
	PIN_REQUIRES(pin_any_pool_lock);

/* Cuts a free extent down to `size` aligned bytes, and marks it taken. */
void pin_extent_take(struct pin_extents *extents, struct pin_extent *extent, size_t size,
		     size_t alignment) PIN_REQUIRES(pin_any_pool_lock);
void pin_extent_give(struct pin_extents *extents, struct pin_extent *extent)
	PIN_REQUIRES(pin_any_pool_lock);
bool pin_extent_resize(struct pin_extents *extents, struct pin_extent *extent, size_t size)
	PIN_REQUIRES(pin_any_pool_lock);

/* Joins two holes, of which the second is in no list. */
void pin_extent_swallow_next(struct pin_extents *extents, struct pin_extent *extent)
	PIN_REQUIRES(pin_any_pool_lock);

/* Adds free bytes to the end of an area, or takes them off. */
void pin_extents_append(struct pin_extents *extents, struct pin_area *area, char *base, size_t size)
	PIN_REQUIRES(pin_any_pool_lock);
void pin_extents_shorten(struct pin_extents *extents, struct pin_area *area, size_t size)
	PIN_REQUIRES(pin_any_pool_lock);

/* Takes the free extents of a retired area out of the bins. */
void pin_extents_withdraw(struct pin_extents *extents, struct pin_area *area)
	PIN_REQUIRES(pin_any_pool_lock);

#endif
