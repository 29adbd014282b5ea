/* usage.c - add up what the heap holds, for the counters and the trace. */
#include "engine/usage.h"

#include "engine/hold.h"
#include "heap/threads.h"

/* A short program is traced in full, and a long one does not drown in samples. */
enum { UNTHROTTLED_SAMPLES = 1000 };

static void add_pool(struct pin_pool *pool, struct pin_usage *usage)
{
	size_t unused = 0;

	pin_for_each_home(home, pool)
		for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
			unused += pin_load(&home->shelves[size_class].unused_bytes);
	PIN_GUARD(pin_pool_lock(pool));
	usage->live += pin_excess(pin_load(&pool->taken), unused);
	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		usage->total += area->region.ready - area->region.hole_bytes;
		if (area->users == 0 && pin_load(&area->region.state) != PIN_STATE_PAGEABLE)
			usage->idle += area->region.ready;
	}
}

void pin_usage_get(const struct pin_pool *only, struct pin_usage *usage)
{
	*usage = (struct pin_usage){ .held = only ? 0 : pin_held_bytes(),
				     .cached = pin_cached_bytes(only) };
	pin_for_each_pool(pool)
		if (!only || pool == only)
			add_pool(pool, usage);
	usage->live = pin_excess(usage->live, usage->cached + usage->held);
}

void pin_usage_trace(bool even_if_recent)
{
	static _Atomic uint64_t samples;
	static _Atomic uint64_t next_time;
	static _Atomic size_t last_pinned;
	struct pin_region_totals totals;
	struct pin_usage usage;

	pin_regions_get_totals(&totals);
	if (!even_if_recent && pin_add(&samples, 1) >= UNTHROTTLED_SAMPLES &&
	    totals.pinned == pin_load(&last_pinned) && pin_now() < pin_load(&next_time))
		return;
	pin_store(&next_time, pin_now() + PIN_LIFE_OF_SAMPLE);
	pin_store(&last_pinned, totals.pinned);
	pin_usage_get(NULL, &usage);
	pin_trace_counters("bytes", "\"live\":%zu,\"pinned\":%zu", usage.live, totals.pinned);
}
