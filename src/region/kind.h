/* kind.h - when regions of one kind are pinned, and for which targets.
 *
 * The core has three kinds.  A client of the core, which creates a pool, may bring another. */
#ifndef PIN_KIND_H
#define PIN_KIND_H

#include "base/error.h"
#include "base/list.h"
#include "base/lock.h"

extern struct pin_lock pin_regions_lock;
#define PIN_UNDER_REGIONS PIN_GUARDED_BY(pin_regions_lock)

struct pin_range;
struct pin_region;

enum pin_timing {
	/* The region is in memory, and every target has it, before its first block is handed out.
	 */
	PIN_WHEN_MADE,

	/* The kernel locks each page at its first touch.  Targets get the region in the background.
	 */
	PIN_WHEN_TOUCHED,

	/* The region is pageable, and does not count against the budget, until it has takers. */
	PIN_WHEN_WANTED
};

/* Each hook may be NULL.  They are called under pin_regions_lock. */
struct pin_kind {
	enum pin_timing timing;
	unsigned int budget_percent; /* if not 0, the kind's own share of memory by default */

	/* The slots of the targets that are to know a region.  With NULL, and then without the
	 * lock, those that would get a new one. */
	uint32_t (*takers)(const struct pin_region *region);

	/* Can refuse to have so many more bytes locked. */
	bool (*may_lock)(size_t bytes, struct pin_error *error);

	/* Adds flags or a cookie to a range that is about to be offered to a target. */
	void (*complete_range)(const struct pin_region *region, struct pin_range *range);

	/* After work on a live region's registrations has left it with none. */
	void (*unregistered)(struct pin_region *region);

	/* Just before a region's record is freed. */
	void (*gone)(struct pin_region *region);

	atomic_bool expects_lead; /* a target that needs one may get the regions later */
	_Atomic size_t charged;   /* against the kind's own share */
	size_t locked PIN_UNDER_REGIONS;
	struct pin_list spare_records PIN_UNDER_REGIONS;
};

extern struct pin_kind pin_pinned_kind;
extern struct pin_kind pin_pageable_kind;
extern struct pin_kind pin_callers_kind; /* the caller's own memory, from pin_register */

/* The slots of the targets that would get a new region of that kind. */
static inline uint32_t pin_targets_for(const struct pin_kind *kind)
{
	return kind->takers ? kind->takers(NULL) : 0;
}

#endif
