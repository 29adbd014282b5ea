/* shortage.c - one turn, which a shortage keeps and every pinning thread has to pass through. */
#include "engine/shortage.h"

#include "base/wait.h"
#include "heap/area.h"

static struct pin_turn turn = { .rank = PIN_RANK_SHORTAGE };
static _Atomic uint64_t shortage_began; /* 0 while there is none */
static _Atomic uint32_t pinnings;
static PIN_TLS uint32_t own_pinnings;

/* Patience counts from the start of the shortage.  So a thread can queue behind any number of short
 * ones, and one that is stuck in a driver delays a thread only once. */
static uint64_t deadline_for(uint64_t patience)
{
	return (pin_load(&shortage_began) ?: pin_now()) + patience;
}

static bool take_turn(uint64_t patience) PIN_ACQUIRES_IF_TRUE(turn)
{
	while (!pin_turn_take(&turn, deadline_for(patience)))
		if (!pin_may_wait_for(turn.rank) || pin_now() >= deadline_for(patience))
			return false;
	return true;
}

uint32_t pin_pinning_begin(uint64_t patience)
{
	own_pinnings++;
	if (take_turn(patience)) {
		pin_add(&pinnings, 1);
		pin_turn_end(&turn);
	} else {
		pin_add(&pinnings, 1);
	}
	/* A plugin or a handler that allocates must not wait for this very thread. */
	return pin_enter_rank(turn.rank);
}

void pin_pinning_end(uint32_t ranks_before)
{
	pin_assert(own_pinnings > 0);
	pin_ranks_held = ranks_before;
	own_pinnings--;
	/* Release, paired with the acquire in await_pinnings(): publishes the use of the budget. */
	atomic_fetch_sub_explicit(&pinnings, 1, memory_order_release);
	pin_wake_all(&pinnings);
}

static void await_pinnings(uint64_t deadline) PIN_REQUIRES(turn)
{
	for (uint32_t count; (count = atomic_load_explicit(&pinnings, memory_order_acquire)) > 0 &&
			     pin_wait_while(&pinnings, count, deadline);)
		;
}

void pin_try_undisturbed(void (*attempt)(void *), void *arg, uint64_t patience)
{
	bool may_wait = pin_may_wait_for(turn.rank);

	if (!take_turn(patience)) {
		attempt(arg);
		return;
	}
	pin_store(&shortage_began, pin_now());
	if (may_wait)
		await_pinnings(deadline_for(patience));
	pin_store(&pin_is_memory_short, true);
	attempt(arg);
	pin_store(&pin_is_memory_short, false);
	pin_store(&shortage_began, 0);
	pin_turn_end(&turn);
}

void pin_shortage_fork(enum pin_fork_phase phase)
{
	if (phase != PIN_FORK_CHILD)
		return;
	pin_store(&pinnings, own_pinnings);
	pin_store(&shortage_began, 0);
	pin_store(&turn.is_taken, 0);
	pin_store(&pin_is_memory_short, false);
}
