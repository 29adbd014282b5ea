/* wait.h - wait for other threads.  None of it is a cancellation point or changes errno. */
#ifndef PIN_WAIT_H
#define PIN_WAIT_H

#include "base/lock.h"
#include "base/time.h"

#include <pthread.h>

/* Sleeps while *word is `value`.  Returns false if the deadline came first. */
bool pin_wait_while(_Atomic uint32_t *word, uint32_t value, uint64_t deadline);
void pin_wake_all(_Atomic uint32_t *word);

/* A condition variable.  Waiting gives up the lock for a while. */
struct pin_event {
	_Atomic uint32_t word; /* odd while a thread waits */
};

void pin_await(struct pin_event *event, struct pin_lock *lock) PIN_REQUIRES(lock);
void pin_announce(struct pin_event *event, const struct pin_lock *lock) PIN_REQUIRES(lock);

/* A lock whose holder may call drivers.  Fork does not wait for it. */
struct PIN_LOCKABLE pin_turn {
	_Atomic uint32_t is_taken;
	enum pin_rank rank;
	uint32_t ranks_before; /* its holder's */
	struct pin_holder holder;
};

/* Fails at the deadline, or at once if it is taken and this thread may not wait for it. */
bool pin_turn_take(struct pin_turn *turn, uint64_t deadline) PIN_ACQUIRES_IF_TRUE(turn);
void pin_turn_end(struct pin_turn *turn) PIN_RELEASES(turn);

static inline int pin_defer_cancellation(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void pin_restore_cancellation(const int *state)
{
	pthread_setcancelstate(*state, NULL);
}

/* For a scope that runs other people's code.  A thread cancelled there would keep what it holds,
 * and others would wait for good. */
#define PIN_UNCANCELLABLE                                                                   \
	const int cancel_state __attribute__((cleanup(pin_restore_cancellation), unused)) = \
		pin_defer_cancellation()

#endif
