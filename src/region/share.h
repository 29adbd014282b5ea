/* share.h - make regions known to the targets, and keep them so.
 *
 * All of it calls drivers, so no lock may be held. */
#ifndef PIN_SHARE_H
#define PIN_SHARE_H

#include "region/region.h"

/* A range for a plugin to fill in or register. */
struct pin_range pin_range_for(const struct pin_region *region, const struct pin_target *target);

/* Registers a region that is being built with its provider and then with every other target,
 * and makes it live.  A refusal by another is a downgrade, unless `needs_all`. */
bool pin_region_share(struct pin_region *region, bool needs_all, struct pin_error *error);

/* Registers each live region with the targets that lack it.  Returns false if one refused. */
bool pin_regions_catch_up(struct pin_error *error);

/* The same, and waits for the regions that other threads are registering. */
bool pin_regions_catch_up_fully(uint64_t deadline, struct pin_error *error);

/* Has the next catch-up offer again what was refused only for someone else's registration. */
void pin_regions_forget_passing_refusals(void);

/* Whether a target has refused a live region. */
bool pin_regions_have_refusal(void);

/* After the registrations of `gone` have ended in those slots, registers again the regions that
 * borrowed one or were refused beside one.  Returns whether there were neighbours. */
bool pin_region_renew_neighbours(const struct pin_region *gone, uint32_t slots);

/* Takes every region from a closed target, and waits until it has no users. */
bool pin_regions_withdraw(const struct pin_target *target, struct pin_error *error);

/* Notices device resets, and registers again what survived them.  The rest is spoiled. */
void pin_regions_recover(void);

/* Counts up whenever pin_regions_recover() spoils a region. */
uint64_t pin_regions_losses(void);

#endif
