/* shortage.c - number the shortages, and count the pinnings between them.
 *
 * A pinning waits only for the shortage that it finds, and only the next shortage waits for the
 * pinning.  So a row of shortages cannot starve a pinning, and a pinning that is stuck in a driver
 * delays one of them.  A shortage that is stuck loses its place to the next. */
#include "engine/shortage.h"

#include "base/wait.h"
#include "region/budget.h"
#include "region/region.h"

static uint32_t latest PIN_UNDER_REGIONS;
static uint32_t pinnings_since PIN_UNDER_REGIONS;

/* When the latest shortage last made progress, and how much was pinned then. */
static uint64_t progress_time PIN_UNDER_REGIONS;
static size_t progress_bytes PIN_UNDER_REGIONS;

/* Written under the lock, and atomic so that threads can sleep on them. */
static _Atomic uint32_t in_force;        /* the latest shortage's number, or 0 if it has ended */
static _Atomic uint32_t pinnings_before; /* those that it waits for */

/* Numbers are odd, so none is 0. */
static uint32_t number_after(uint32_t number)
{
	return (number + 1) | 1;
}

static void note_progress(void) PIN_REQUIRES(pin_regions_lock)
{
	progress_time = pin_now();
	progress_bytes = pin_budget_taken();
}

/* Progress means that fewer bytes are pinned than at the last progress.  So threads that pin and
 * release in turn cannot prolong a wait for ever. */
static uint64_t deadline_for(uint64_t patience) PIN_REQUIRES(pin_regions_lock)
{
	if (pin_budget_taken() < progress_bytes)
		note_progress();
	return progress_time + patience;
}

/* Sleeps on the word for a while.  Returns false instead if that shortage is over or stuck. */
static bool wait_during(uint32_t number, _Atomic uint32_t *word, uint64_t patience)
{
	pin_lock(&pin_regions_lock);
	uint64_t deadline = deadline_for(patience);
	uint32_t value = pin_load(word);
	bool waits = value != 0 && pin_load(&in_force) == number && pin_now() < deadline;

	pin_unlock(&pin_regions_lock);
	if (waits)
		pin_wait_while(word, value, deadline);
	return waits;
}

struct pin_pinning pin_pinning_begin(uint64_t patience)
{
	bool may_wait = pin_may_wait_for(PIN_RANK_SHORTAGE);
	/* A plugin or a handler that allocates must not wait for this very thread. */
	struct pin_pinning pinning = { .ranks_before = pin_enter_rank(PIN_RANK_SHORTAGE) };

	pin_lock(&pin_regions_lock);
	pinning.after = latest;
	pinnings_since++;
	pin_unlock(&pin_regions_lock);
	while (may_wait && pin_load(&in_force) && wait_during(pinning.after, &in_force, patience))
		;
	return pinning;
}

void pin_pinning_end(struct pin_pinning pinning)
{
	pin_lock(&pin_regions_lock);
	if (pinning.after == latest) {
		pin_assert(pinnings_since > 0);
		pinnings_since--;
	} else if (number_after(pinning.after) == latest) {
		pin_assert(pin_load(&pinnings_before) > 0);
		note_progress();
		pin_sub(&pinnings_before, 1);
		pin_wake_all(&pinnings_before);
	}
	pin_unlock(&pin_regions_lock);
	pin_ranks_held = pinning.ranks_before;
}

/* Returns its number, or 0 and that of the shortage to wait for. */
static uint32_t try_to_begin(uint64_t patience, uint32_t *other)
{
	PIN_GUARD(&pin_regions_lock);
	*other = pin_load(&in_force);
	if (*other && pin_now() < deadline_for(patience))
		return 0;
	latest = number_after(latest);
	note_progress();
	pin_store(&in_force, latest);
	pin_store(&pinnings_before, pinnings_since);
	pinnings_since = 0;
	if (*other) {
		pin_wake_all(&in_force);
		pin_wake_all(&pinnings_before);
	}
	return latest;
}

struct pin_shortage pin_shortage_begin(uint64_t patience)
{
	if (!pin_may_wait_for(PIN_RANK_SHORTAGE))
		return (struct pin_shortage){ 0 };
	struct pin_shortage shortage = { .ranks_before = pin_enter_rank(PIN_RANK_SHORTAGE) };
	uint32_t other;

	while (!(shortage.number = try_to_begin(patience, &other)))
		wait_during(other, &in_force, patience);
	while (wait_during(shortage.number, &pinnings_before, patience))
		;
	return shortage;
}

void pin_shortage_end(struct pin_shortage shortage)
{
	if (shortage.number == 0)
		return;
	pin_lock(&pin_regions_lock);
	if (shortage.number == latest)
		pin_store(&in_force, 0);
	pin_unlock(&pin_regions_lock);
	pin_wake_all(&in_force);
	pin_ranks_held = shortage.ranks_before;
}

/* A pinning counts for the shortage before it and for the next one.  So the child skips two
 * shortages' numbers, and no pinning that began in the parent counts there. */
void pin_shortage_fork(enum pin_fork_phase phase)
{
	if (phase != PIN_FORK_CHILD)
		return;
	pin_vouch_for(&pin_regions_lock);
	latest = number_after(number_after(latest));
	pinnings_since = 0;
	pin_store(&in_force, 0);
}
