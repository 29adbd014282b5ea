/* use.h - register a region of malloc's only once a front end has seen it used enough.
 *
 * The front end stands between the program and a driver, and is a user of a region for as long as a
 * call names it.  While a region has users its registration does not change, except that a sole
 * user may make it.  So no call takes for pageable what the driver knows. */
#ifndef PIN_USE_H
#define PIN_USE_H

#include "region/region.h"

/* Returns whether the region is registered. */
bool pin_use_begin(struct pin_region *region);
void pin_use_end(struct pin_region *region);

/* For a user that is about to move `bytes`, within a range.  Returns whether earlier ones have made
 * the region worth registering. */
bool pin_use_count(struct pin_region *region, const char *start, size_t span, size_t bytes);

/* For a user; returns whether it is now registered.  The target finds `key` in cookie[0]. */
bool pin_use_register(struct pin_region *region, uintptr_t key);

/* For good.  The caller must be no user. */
void pin_use_leave_alone(struct pin_region *region);

/* Ends the registrations that were made with a key, and waits for their users.  With 0 it ends all,
 * and leaves those in use to their last user. */
void pin_use_end_registrations(uintptr_t key);

/* What a region whose block is being freed is worth to the next. */
enum pin_worth { PIN_WORTH_NOTHING, PIN_WORTH_ITS_PAGES, PIN_WORTH_KEEPING };

enum pin_worth pin_use_worth(const struct pin_region *region);

#endif
