/* withhold.h - keep a fork from moving the parent off the pages that a device has.
 *
 * A fork shares private pages with the child, and whoever writes first gets a new page.  If that is
 * the parent, the device goes on using the old one.  Linux avoids that from 5.12, by copying pinned
 * pages for the child at once.  Where it does not, we withhold them from the child with
 * MADV_DONTFORK, and make the copy ourselves. */
#ifndef PIN_WITHHOLD_H
#define PIN_WITHHOLD_H

#include "region/region.h"

/* Before a target registers it.  Our own pages stay withheld from then on, also from a fork that
 * runs no handler.  Other people's are withheld only for the length of each fork. */
void pin_withhold_if_needed(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* For the fork handlers, while they have every lock.  `frame` is that of the first.  The second
 * returns false if some pages could not be found, withheld or copied. */
void pin_withhold_before_fork(void *frame);
bool pin_withhold_end_in_parent(void);
void pin_withhold_end_in_child(void);

#endif
