/* idle.c - choose the idle areas to give up. */
#include "engine/idle.h"

#include "base/settings.h"
#include "engine/policy.h"
#include "heap/area.h"
#include "heap/threads.h"
#include "region/backlog.h"
#include "region/budget.h"

enum { IDLE_SHARE = 4 };

_Atomic uint64_t pin_next_decay = PIN_FOREVER;

size_t pin_idle_cap(void)
{
	PIN_KEEP_ERRNO;

	if (pin_settings()->cache_max.is_set)
		return pin_settings()->cache_max.bytes;
	return pin_budget(&pin_pinned_kind) / IDLE_SHARE;
}

static bool may_be_pinned(const struct pin_pool *pool)
{
	return pool->placement.kind != &pin_pageable_kind;
}

static size_t idle_in(bool is_pinned)
{
	size_t bytes = 0;

	pin_for_each_pool(pool)
		if (may_be_pinned(pool) == is_pinned)
			bytes += pin_load(&pool->idle_bytes);
	return bytes;
}

size_t pin_idle_bytes(void)
{
	return idle_in(true);
}

/* How many idle bytes the pinned pools may keep, when they have `idle`. */
static size_t allowance_for(size_t idle)
{
	const struct pin_settings *settings = pin_settings();
	size_t hidden = pin_load(&pin_slab_area_bytes);

	if (!settings->cache_max.is_set)
		return idle <= PIN_SURELY_FITS && !settings->max.is_set ? idle : pin_idle_cap();
	/* An area with slabs may have only cached blocks, so those areas count against the cap.  If
	 * they alone exceed it, the caches are bypassed, and then they need not. */
	return settings->cache_max.bytes - (hidden > settings->cache_max.bytes ? 0 : hidden);
}

/* One that breaks the cap by itself goes first, so that it does not push out all the others. */
static struct pin_area *first_to_go(struct pin_pool *pool, size_t cap, uint64_t *since)
	PIN_REQUIRES(pin_any_pool_lock)
{
	struct pin_area *area = pin_pool_idle_area(pool, PIN_LARGEST_IDLE);

	*since = area ? 0 : PIN_FOREVER;
	if (area && area->region.ready <= cap) {
		area = pin_pool_idle_area(pool, PIN_OLDEST_IDLE);
		*since = area->idle_since;
	}
	return area;
}

static PIN_COLD void discard_one(bool is_pinned, size_t cap)
{
	struct pin_pool *chosen = NULL;
	uint64_t oldest = PIN_FOREVER;
	uint64_t since;

	pin_for_each_pool(pool) {
		PIN_GUARD(pin_pool_lock(pool));
		if (may_be_pinned(pool) == is_pinned && first_to_go(pool, cap, &since) &&
		    since < oldest) {
			oldest = since;
			chosen = pool;
		}
	}
	if (!chosen)
		return;
	PIN_GUARD(pin_pool_lock(chosen));
	struct pin_area *area = first_to_go(chosen, cap, &since);

	if (area)
		pin_area_discard(area);
}

void pin_idle_expect_decay(uint64_t idle_since)
{
	const struct pin_decay_setting *decay = &pin_settings()->decay;
	uint64_t due = decay->is_off ? PIN_FOREVER : idle_since + decay->nanoseconds;

	for (uint64_t next = pin_load(&pin_next_decay);
	     due < next && !atomic_compare_exchange_weak(&pin_next_decay, &next, due);)
		;
}

static PIN_COLD void pass_on_discarded(void)
{
	PIN_KEEP_ERRNO;

	pin_backlog_settle(PIN_WORK_UNMAP, false);
	if (pin_backlog_has(PIN_WORK_RELEASE))
		pin_backlog_ring();
}

void pin_idle_review(void)
{
	pin_assert_no_lock();
	pin_for_each_pool(pool)
		if (unlikely(pin_pool_has_excess_quotas(pool)))
			pin_caches_close_stashes();
	uint64_t now = pin_area_emptied_at;

	for (size_t idle, cap; idle = idle_in(true), cap = allowance_for(idle), idle > cap;)
		discard_one(true, cap);
	while (idle_in(false) > PIN_MOST_IDLE_PAGEABLE)
		discard_one(false, PIN_MOST_IDLE_PAGEABLE);
	if (now)
		pin_idle_expect_decay(now);
	pin_area_emptied_at = 0;
	if (pin_backlog_has(PIN_WORK_UNMAP | PIN_WORK_RELEASE))
		pass_on_discarded();
}

void pin_idle_keep_slabs_to_cap(void)
{
	if (!pin_settings()->cache_max.is_set)
		return;
	if (pin_caches_endanger_cap() && pin_caches_may_have_blocks())
		pin_caches_rob();
	pin_idle_review();
}

void pin_idle_make_way(struct pin_pool *pool, size_t keep)
{
	pin_assert_no_lock();
	pin_lock(pin_pool_lock(pool));
	for (struct pin_area *area;
	     pin_load(&pool->bytes) > keep && (area = pin_pool_idle_area(pool, PIN_SMALLEST_IDLE));)
		pin_area_discard(area);
	pin_unlock(pin_pool_lock(pool));
	pin_idle_review_if_needed();
}

void pin_idle_decay(void)
{
	uint64_t last_due = pin_excess(pin_now(), pin_settings()->decay.nanoseconds);

	/* First, so that an area which turns idle behind the walk lowers it again. */
	atomic_store(&pin_next_decay, PIN_FOREVER);
	pin_caches_close_stashes();
	pin_for_each_pool(pool) {
		struct pin_area *area;

		PIN_GUARD(pin_pool_lock(pool));
		while ((area = pin_pool_idle_area(pool, PIN_OLDEST_IDLE)) &&
		       area->idle_since <= last_due) {
			pin_area_discard(area);
			pool->peak_taken = pin_load(&pool->taken);
		}
		if (area)
			pin_idle_expect_decay(area->idle_since);
	}
	pin_idle_review_if_needed();
}

void pin_idle_trim(bool ends_reservations)
{
	pin_for_each_pool(pool) {
		pin_lock(pin_pool_lock(pool));
		pool->peak_taken = pin_load(&pool->taken);
		pin_list_for_each(struct pin_area, area, &pool->areas, link) {
			if (ends_reservations)
				pin_area_end_reservation(area);
			pin_area_trim(area);
		}
		pin_unlock(pin_pool_lock(pool));
		pin_idle_make_way(pool, 0);
	}
}
