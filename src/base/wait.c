/* wait.c - deadlines, events and turns, on futexes. */
#include "base/wait.h"

#include <limits.h>
#include <linux/futex.h>

bool pin_wait_while(_Atomic uint32_t *word, uint32_t value, uint64_t deadline)
{
	pin_assert_no_lock();
	/* Acquire: the waiter goes on to read what the waker wrote before. */
	while (atomic_load_explicit(word, memory_order_acquire) == value) {
		uint64_t left = pin_excess(deadline, pin_now());
		struct timespec timeout = { .tv_sec = (time_t)(left / PIN_SECOND),
					    .tv_nsec = (long)(left % PIN_SECOND) };

		if (left == 0)
			return false;
		pin_futex(word, FUTEX_WAIT, value, deadline == PIN_FOREVER ? NULL : &timeout);
	}
	return true;
}

void pin_wake_all(_Atomic uint32_t *word)
{
	pin_futex(word, FUTEX_WAKE, INT_MAX, NULL);
}

void pin_await(struct pin_event *event, struct pin_lock *lock)
{
	uint32_t awaited = pin_load(&event->word) | 1;

	pin_assert_locked(lock);
	pin_store(&event->word, awaited);
	pin_unlock(lock);
	pin_wait_while(&event->word, awaited, PIN_FOREVER);
	pin_lock(lock);
}

void pin_announce(struct pin_event *event, const struct pin_lock *lock)
{
	pin_assert_locked(lock);
	if (pin_load(&event->word) & 1) {
		pin_add(&event->word, 1);
		pin_wake_all(&event->word);
	}
}

bool pin_turn_take(struct pin_turn *turn, uint64_t deadline)
{
	/* Acquire, paired with the release in pin_turn_end(): publishes what the last turn did. */
	while (atomic_exchange_explicit(&turn->is_taken, 1, memory_order_acquire))
		if (!pin_may_wait_for(turn->rank) || !pin_wait_while(&turn->is_taken, 1, deadline))
			return false;
	pin_set_holder(&turn->holder, true);
	turn->ranks_before = pin_enter_rank(turn->rank);
	if (PIN_MUST_TELL_TSAN)
		__tsan_acquire(turn);
	return true;
}

void pin_turn_end(struct pin_turn *turn) PIN_UNCHECKED
{
	pin_assert_locked(turn);
	pin_set_holder(&turn->holder, false);
	pin_ranks_held = turn->ranks_before;
	if (PIN_MUST_TELL_TSAN)
		__tsan_release(turn);
	atomic_store_explicit(&turn->is_taken, 0, memory_order_release);
	pin_wake_all(&turn->is_taken);
}
