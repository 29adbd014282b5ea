/* remap.h - resize a region that no driver has, by moving its page tables and not its bytes. */
#ifndef PIN_MALLOC_REMAP_H
#define PIN_MALLOC_REMAP_H

#include "region/region.h"

/* Takes a live region of malloc's back to being built, unless a plugin has it or is to.  That ends
 * with pin_backlog_admit().  May be called under a pool's lock. */
bool pin_region_reopen(struct pin_region *region);

struct pin_remap {
	size_t size;
	bool (*may_occupy)(const char *start, size_t size); /* addresses that it would gain */
	bool may_go_anywhere; /* unasked, if there is no room for both the old and the new */

	/* Past a limit, a copy would be pageable too, and take twice the memory. */
	bool may_downgrade;
};

/* For a reopened region.  After a failure it has its old base and size. */
bool pin_region_remap(struct pin_region *region, const struct pin_remap *order);

#endif
