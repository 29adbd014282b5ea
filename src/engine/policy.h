/* policy.h - how pools grow.
 *
 * The functions are pure: they see figures and touch no memory. */
#ifndef PIN_POLICY_H
#define PIN_POLICY_H

#include "heap/pool.h"

/* From this size, a request that finds no room gets a region of its own.  Smaller ones share
 * regions of at most PIN_MOST_STEP. */
#define PIN_OWN_REGION_FROM PIN_MIB
#define PIN_MOST_STEP (32 * PIN_MIB)

/* Pageable memory is cheap to get again. */
#define PIN_MOST_IDLE_PAGEABLE (32 * PIN_MIB)

/* A pool this small locks only the pages that its blocks occupy. */
#define PIN_YOUNG_POOL (64 * PIN_KIB)

/* Until a pool has this much, small sizes share a few classes.  A page for each of the fine ones
 * would not fit under a low limit. */
#define PIN_FINE_CLASSES_FROM (512 * PIN_KIB)

struct pin_pool_figures {
	size_t bytes;
	size_t idle;
	size_t taken;
	size_t peak;           /* of `taken` */
	size_t similar;        /* the part of `taken` in extents below pin_similar_limit() */
	bool was_barred;       /* there is room for the request, in a region too large for it */
	bool has_whole_blocks; /* each block must be a region */
	size_t least_spare;    /* see struct pin_pool_policy */
	bool can_advance;      /* mlock alone pins the pool, a page at a time */
};

struct pin_growth {
	size_t size;    /* to pin, at least */
	size_t reserve; /* if not 0: try the open area first, or else map this much for a new one */
	size_t keep;    /* first release idle regions, smallest first, down to this many bytes */
};

struct pin_growth pin_plan_growth(size_t size, const struct pin_pool_figures *figures);

/* Extents below this power of two count as similar to the request: likely to live as long, and to
 * share its region. */
size_t pin_similar_limit(size_t size);

/* A block keeps its whole region from being released, so it stays out of one that is far larger.
 * The second bound, which is 64 times the bytes of the request and of similar extents, is for when
 * the first leaves no room. */
static inline size_t pin_largest_area_for(size_t size)
{
	return pin_max(PIN_MOST_STEP, 4 * size);
}

size_t pin_largest_area_with_similar(size_t size, size_t similar);

/* Whether a block should move rather than shrink, so that its region can be used whole again. */
bool pin_shrinking_strands(size_t area_size, size_t old_size, size_t size);

#endif
