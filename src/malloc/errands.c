/* errands.c - ask the helper for a round of its work, and decide how long to wait. */
#include "malloc/errands.h"

#include "base/settings.h"
#include "engine/helper.h"
#include "region/budget.h"

/* The last round that a waiter has given up on.  While the helper has yet to finish it, the helper
 * is stuck, and nobody else need find that out. */
static _Atomic uint32_t overdue_round;

/* Short, unless malloc is strict: it otherwise has unpinned memory to turn to. */
uint64_t pin_patience_of_malloc(void)
{
	return pin_settings()->strict ? PIN_WAIT_FOR_CALLING_PLUGIN : PIN_WAIT_IN_MALLOC;
}

static uint64_t short_patience(void)
{
	return pin_helper_await(atomic_load(&overdue_round), 0) ? PIN_WAIT_IN_MALLOC : 0;
}

/* Returns whether a round that began after this call has ended in time. */
static bool ask_and_wait(unsigned int tasks, uint64_t patience)
{
	uint64_t deadline = pin_now() + patience;
	uint32_t round = pin_helper_ask(tasks);

	if (pin_is_helper || !pin_helper_is_at_work() || pin_holds_rank(PIN_RANK_ALL_LOCKS))
		return false;
	bool has_ended = pin_helper_await(round, deadline);

	if (!has_ended && patience > 0)
		atomic_store(&overdue_round, round);
	return has_ended;
}

/* Waits for as long as memory keeps coming back.  That means fewer pinned bytes than at any earlier
 * look, so threads that pin and release in turn cannot prolong the wait for ever. */
static void await_releases(uint64_t patience)
{
	for (size_t least = SIZE_MAX, taken; (taken = pin_budget_taken()) < least; least = taken)
		if (ask_and_wait(PIN_AWAIT_OTHERS_RELEASES, patience))
			return;
}

bool pin_run_errand(enum pin_errand errand)
{
	if (errand == PIN_ERRAND_HOLDS)
		ask_and_wait(PIN_COLLECT_HOLDS, short_patience());
	else if (errand == PIN_ERRAND_LAST_RELEASES && pin_settings()->strict)
		await_releases(PIN_WAIT_FOR_CALLING_PLUGIN);
	else
		await_releases(short_patience());
	return pin_helper_is_at_work();
}

void pin_see_backlog_out(bool (*may_wait)(void))
{
	pin_helper_start();
	uint32_t round = pin_helper_ask(PIN_AWAIT_OTHERS_RELEASES);

	while (pin_helper_is_at_work())
		if (pin_helper_await(round, pin_now() + PIN_PAUSE_FOR_HOLD) || !may_wait())
			return;
	pin_helper_take_backlog();
}
