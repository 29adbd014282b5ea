/* upkeep.h - work on the whole heap: starting, reclaiming, and recovery from fork and reset.
 *
 * No lock may be held for any of it. */
#ifndef PIN_UPKEEP_H
#define PIN_UPKEEP_H

#include "heap/pool.h"
#include "target/start.h"

extern atomic_bool pin_heap_is_inherited;

/* Pinned memory has been handed out without the start that should have come first. */
extern atomic_bool pin_heap_owes_start;

PIN_COLD void pin_heap_settle(void);

/* Begins each slow way.  A forked child puts off the work that the fork made until now. */
static inline void pin_heap_enter(void)
{
	/* Acquire, paired with the release in pin_heap_settle(). */
	if (unlikely(atomic_load_explicit(&pin_heap_is_inherited, memory_order_acquire)))
		pin_heap_settle();
}

/* These start the targets, and give them the regions that exist.  The second returns false
 * for PIN_STILL_STARTING. */
enum pin_start_result pin_heap_start(uint64_t patience, struct pin_error *conflict);
bool pin_heap_start_or_die(uint64_t patience);

/* As pin_targets_join().  Returns whether there are new targets to meet. */
bool pin_heap_join(const char *plugin, uint64_t deadline);

/* Gives every region to the targets that have come since, and sees to later ones. */
bool pin_heap_meet_targets(struct pin_error *error);

/* Notices device resets.  Calls drivers. */
void pin_heap_recover(void);

/* In the way that a request to `pool` may. */
void pin_heap_collect_holds(const struct pin_pool *pool, size_t enough);

/* Empties the caches and gives up what is then idle.  Returns how many bytes that was. */
PIN_PRIVATE size_t pin_heap_reclaim(bool ends_reservations, bool may_call_drivers);

void pin_heap_after_growth(const struct pin_pool *pool);

/* For after a new slab: see pin_slabs_endanger_cap(). */
void pin_heap_keep_to_cap(void);

void pin_heap_fork(enum pin_fork_phase phase);

#endif
