/* backlog.h - the regions whose registrations have steps to make, and who makes them.
 *
 * Those who must not call a driver only add to it.  Any other thread may work it off. */
#ifndef PIN_BACKLOG_H
#define PIN_BACKLOG_H

#include "region/region.h"

/* Sorts of work. */
enum {
	PIN_WORK_BUILDING = 1, /* always its maker's, so it can only be waited for */
	PIN_WORK_LIVE = 2,
	PIN_WORK_RELEASE = 4,
	PIN_WORK_UNMAP = 8,  /* calls no driver */
	PIN_WORK_RETRY = 16, /* none yet, but pin_backlog_retry() would make some */
	PIN_WORK_LEFT_BY_OTHERS = PIN_WORK_LIVE | PIN_WORK_RELEASE | PIN_WORK_UNMAP
};

/* These end the building of a region.  The first registers it here and now, if its kind is pinned
 * when made, and else queues it; if it fails, the region is gone.  The second rolls back what there
 * is of it. */
bool pin_backlog_admit(struct pin_region *region, size_t ready, struct pin_error *error);
void pin_backlog_abandon(struct pin_region *region);

/* Gives up a live region.  May be called under a pool's lock. */
void pin_backlog_discard(struct pin_region *region);

/* For whoever has changed what is wanted of a live region, and must not call a driver. */
void pin_backlog_queue(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* Queues every region if the targets that are to know them have changed, and says so. */
bool pin_backlog_review_targets(void);

/* Asks the plugins about resets, and queues every region after one.  Returns how often that has
 * happened. */
uint64_t pin_backlog_review_resets(void);

/* Queues the steps that have failed or been put off. */
void pin_backlog_retry(void);

/* Does the work of those sorts that was there before the call, and what follows from it.  With
 * `waits`, also sees out what other threads are doing of it, unless the ranks forbid that. */
void pin_backlog_settle(unsigned int sorts, bool waits);

/* The same, with a retry, for the regions that share a page with a range. */
void pin_backlog_settle_range(const void *start, size_t size);

/* For those who choose the thread themselves.  Work drops the lock over each call to a plugin, and
 * returns whether the region is still live.  A wait ends when any work does, or at an announcement.
 */
bool pin_backlog_work_now(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);
bool pin_backlog_is_busy(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock);
void pin_backlog_await(void) PIN_REQUIRES(pin_regions_lock);
void pin_backlog_announce(void) PIN_REQUIRES(pin_regions_lock);

/* Whether work of those sorts is queued. */
bool pin_backlog_has(unsigned int sorts);

/* The helper thread sleeps on this word.  To ring is to add one to it and wake the helper; that
 * returns the new count. */
extern _Atomic uint32_t pin_backlog_bell;
uint32_t pin_backlog_ring(void);

/* In the child, every region is pageable, spoiled and known to no plugin. */
void pin_backlog_fork(enum pin_fork_phase phase);

#endif
