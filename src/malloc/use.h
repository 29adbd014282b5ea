/* use.h - register a region of malloc's only once a front end has seen it used enough.
 *
 * The front end stands between the program and a driver, and is a user of a region for as long as a
 * call names it.  A region counts as registered from the moment that this is wanted, which it can
 * become only while it has no user.  So no call takes for pageable what the driver knows.  Nor does
 * a registration end under a user. */
#ifndef PIN_MALLOC_USE_H
#define PIN_MALLOC_USE_H

#include "base/diag.h"
#include "base/trace.h"
#include "heap/extent.h"

/* The address must lie in a live block, or in none of ours. */
PIN_INLINE struct pin_region *pin_mallocs_region(const void *address)
{
	uint64_t word = pin_map_area(address);
	struct pin_area *area = pin_packed_record(word);

	return pin_packed_pool(word) == PIN_POOL_CLIENT ? &area->region : NULL;
}

enum pin_use_state { PIN_USE_PAGEABLE, PIN_USE_DUE, PIN_USE_REGISTERED };

extern PIN_PRIVATE const struct pin_use {
	/* The first returns whether the region counts as registered, and waits only while a
	 * registration is ending.  All others are for a thread that is no user. */
	bool (*begin)(struct pin_region *region);
	void (*end)(struct pin_region *region);

	/* Counts `bytes` that are about to move within a range.  The region is due if earlier ones
	 * have made it worth registering. */
	enum pin_use_state (*count)(struct pin_region *region, const char *start, size_t span,
				    size_t bytes);

	/* Has the helper register it, unless it has users, and waits for that as long as `may_wait`
	 * allows.  The target finds `key` in cookie[0], and may give EAGAIN, after which the region
	 * takes twice as long to be due. */
	void (*want)(struct pin_region *region, uintptr_t key, bool (*may_wait)(void));

	/* It is not registered if it is not yet, and not kept for another block if it is.  Returns
	 * whether it counts as registered. */
	bool (*leave_alone)(struct pin_region *region);

	/* These wait for users, and call the target.  They end one registration for good, and those
	 * that were made with a key, or with 0 all. */
	void (*end_registration)(struct pin_region *region);
	void (*end_registrations)(uintptr_t key, bool spares_those_left_alone);

	/* For what the front end has from the driver's own allocator: adds bytes to the budget if
	 * they fit, or takes them off; and gives the cap on idle memory. */
	bool (*charge)(ptrdiff_t bytes);
	size_t (*idle_cap)(void);

	bool (*is_helper)(void); /* this thread, which alone may keep the target's calls waiting */

	/* For the summary and the trace. */
	__typeof__(pin_print) *print;
	__typeof__(pin_trace_counters) *trace_counters;
	const atomic_bool *is_tracing;
	const struct pin_host *host;
} pin_use;

#endif
