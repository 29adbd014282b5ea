/* use.h - register a region of malloc's only once a front end has seen it used enough.
 *
 * The front end stands between the program and a driver, and is a user of a region for as long as a
 * call names it.  A region counts as registered from the moment that this is wanted, which it can
 * become only while it has no user.  So no call takes for pageable what the driver knows.  Nor does
 * a registration end under a user. */
#ifndef PIN_USE_H
#define PIN_USE_H

#include "region/region.h"

/* Returns whether the region counts as registered.  Waits only while a registration is ending. */
bool pin_use_begin(struct pin_region *region);
void pin_use_end(struct pin_region *region);

/* The rest is for a thread that is no user. */

/* Counts `bytes` that are about to move within a range.  The region is due if earlier ones have
 * made it worth registering. */
enum pin_use_state { PIN_USE_PAGEABLE, PIN_USE_DUE, PIN_USE_REGISTERED };

enum pin_use_state pin_use_count(struct pin_region *region, const char *start, size_t span,
				 size_t bytes);

/* Queues its registration, unless it has users.  The target finds `key` in cookie[0], and may give
 * EAGAIN, after which the region takes twice as long to be due. */
bool pin_use_want(struct pin_region *region, uintptr_t key);

/* It is not registered if it is not yet, and not kept for another block if it is.  Returns whether
 * it counts as registered. */
bool pin_use_leave_alone(struct pin_region *region);

/* These wait for users, and call the target.  They end one registration for good, and those that
 * were made with a key, or with 0 all. */
void pin_use_end_registration(struct pin_region *region);
void pin_use_end_registrations(uintptr_t key, bool spares_those_left_alone);

/* What a region whose block is being freed is worth to the next. */
enum pin_worth { PIN_WORTH_NOTHING, PIN_WORTH_ITS_PAGES, PIN_WORTH_KEEPING };

enum pin_worth pin_use_worth(const struct pin_region *region);

#endif
