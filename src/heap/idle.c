/* idle.c - count the idle areas, and release the oldest when there are too many. */
#include "heap/idle.h"

#include "base/settings.h"
#include "heap/area.h"
#include "region/budget.h"

/* Pageable memory is cheap to get again. */
#define MOST_IDLE_PAGEABLE (32 * PIN_MIB)

/* Of all pools but the pageable ones. */
static _Atomic size_t idle_bytes;
static _Atomic size_t slab_area_bytes;
static _Atomic uint64_t ticks; /* a lost update does no harm */

static bool is_pageable(const struct pin_pool *pool)
{
	return pool->placement.kind == PIN_KIND_PAGEABLE;
}

uint64_t pin_idle_clock(void)
{
	return pin_load(&ticks);
}

void pin_idle_tick(const struct pin_pool *pool)
{
	if (!is_pageable(pool))
		pin_store(&ticks, pin_load(&ticks) + 1);
}

void pin_idle_begin(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;

	area->idle_since = pin_load(&ticks);
	pin_idle_tick(pool);
	pin_queue_append(&pool->idle, &area->idle_link);
	pool->idle_bytes += area->region.ready;
	if (!is_pageable(pool))
		pin_add(&idle_bytes, area->region.ready);
}

void pin_idle_end(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;

	if (!pin_is_linked(&area->idle_link))
		return;
	pin_queue_remove(&pool->idle, &area->idle_link);
	pool->idle_bytes -= area->region.ready;
	if (!is_pageable(pool))
		pin_sub(&idle_bytes, area->region.ready);
}

void pin_idle_recount_slabs(struct pin_area *area)
{
	bool counts = area->slabs > 0 && !is_pageable(area->pool) && !area->is_reserved &&
		      !pin_load(&area->is_retired);
	size_t charge = counts ? area->region.ready : 0;

	if (charge != area->slab_charge)
		pin_add(&slab_area_bytes, charge - area->slab_charge);
	area->slab_charge = charge;
}

static struct pin_area *oldest_in(const struct pin_pool *pool)
{
	return pin_list_entry(pool->idle.list.first, struct pin_area, idle_link);
}

void pin_idle_shed(struct pin_pool *pool, size_t bytes)
{
	for (size_t released = 0; released < bytes;) {
		pin_lock(&pool->lock);
		struct pin_area *area = oldest_in(pool);

		if (!area) {
			pin_unlock(&pool->lock);
			return;
		}
		released += pin_area_release_and_unlock(area);
	}
}

bool pin_slabs_endanger_cap(void)
{
	const struct pin_size_setting *cap = &pin_settings()->cache_max;

	return cap->is_set && pin_load(&slab_area_bytes) > cap->bytes;
}

/* The cap, were `idle` bytes idle. */
static size_t allowance_for(size_t idle)
{
	const struct pin_settings *settings = pin_settings();
	size_t hidden = pin_load(&slab_area_bytes);

	if (!settings->cache_max.is_set)
		return idle <= PIN_SURELY_FITS && !settings->max.is_set ? idle : pin_idle_cap();
	/* Past the cap, the caches are bypassed and hide nothing. */
	return settings->cache_max.bytes - (hidden > settings->cache_max.bytes ? 0 : hidden);
}

static bool is_over_cap(void)
{
	size_t idle = pin_load(&idle_bytes);

	return idle > allowance_for(idle);
}

static struct pin_pool *pool_with_oldest(void)
{
	struct pin_pool *found = NULL;
	uint64_t oldest = UINT64_MAX;

	pin_for_each_pool(pool) {
		pin_lock(&pool->lock);
		const struct pin_area *area = oldest_in(pool);

		if (area && area->idle_since < oldest && !is_pageable(pool)) {
			oldest = area->idle_since;
			found = pool;
		}
		pin_unlock(&pool->lock);
	}
	return found;
}

void pin_idle_keep_to_cap(void)
{
	for (struct pin_pool *pool; is_over_cap() && (pool = pool_with_oldest());)
		pin_idle_shed(pool, 1);
}

bool pin_idle_exists(void)
{
	return pin_load(&idle_bytes) > 0;
}

void pin_idle_settle_and_unlock(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;
	size_t size = area->region.ready;
	size_t allowance = is_pageable(pool) ? MOST_IDLE_PAGEABLE
					     : allowance_for(pin_load(&idle_bytes) + size);

	if (pin_load(&area->is_retired) || (size > allowance && !area->is_reserved)) {
		pin_area_release_and_unlock(area);
		return;
	}
	if (!area->is_reserved)
		pin_idle_begin(area);
	size_t idle = is_pageable(pool) ? pool->idle_bytes : pin_load(&idle_bytes);

	pin_unlock(&pool->lock);
	if (idle > allowance && is_pageable(pool))
		pin_idle_shed(pool, idle - allowance);
	else if (idle > allowance)
		pin_idle_keep_to_cap();
}
