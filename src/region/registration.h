/* registration.h - move what a target has of a region toward what it should have.
 *
 * Nobody tells a registration what to do.  Its goal follows from the facts: the region's phase, the
 * active targets, the resets noticed and the neighbours that have gone.  Whoever changes a fact
 * puts the region in the backlog, and whoever takes it from there makes the steps. */
#ifndef PIN_REGISTRATION_H
#define PIN_REGISTRATION_H

#include "region/region.h"

enum pin_goal {
	PIN_KNOWN,
	PIN_RENEWED, /* known, but on its own strength: a neighbour's registration has ended */
	PIN_CHECKED, /* the device has been reset since */
	PIN_GONE,
	PIN_GOALS
};

/* A range for a plugin to fill in or register. */
struct pin_range pin_range_for(const struct pin_region *region, const struct pin_target *target)
	PIN_REQUIRES(pin_regions_lock);

/* Has the provider allocate for a region that is being built. */
bool pin_registration_allocate(struct pin_region *region, struct pin_range *range,
			       struct pin_error *error);

/* False also if it has offered to and then would not, as in a confidential virtual machine. */
bool pin_target_registers(const struct pin_target *target);

/* Whether any region has a record in that slot, and whether a live one has been refused in one of
 * those slots.  If so, `error` says why. */
bool pin_registrations_remain(int slot, struct pin_error *error);
bool pin_registrations_are_refused(uint32_t slots, struct pin_error *error);

/* The slot that has a step to make, or -1. */
int pin_registration_next(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* Makes it, and drops the lock while it calls the plugin, as no driver may be called under a lock.
 * The region is busy, so nobody else makes a step meanwhile.  A region that is being built is
 * discarded if it cannot do without the step, and `error` then says why.  Returns whether a
 * registration has ended that another region in the same pages may have relied on, or been refused
 * for. */
bool pin_registration_step(struct pin_region *region, int slot, struct pin_error *error)
	PIN_REQUIRES(pin_regions_lock);

/* Returns whether that count is news. */
bool pin_registrations_note_resets(const struct pin_target *target, uint64_t count)
	PIN_REQUIRES(pin_regions_lock);

/* For a forked child, which calls no plugin of its parent's. */
void pin_registrations_clear(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

#endif
