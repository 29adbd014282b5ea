/* lock.h - locks, waiting and time.  All of it leaves errno alone.
 *
 * The lock is our own because a zeroed one must be ready and a forked child
 * must be able to release it.  api/fork.c has the order in which locks nest. */
#ifndef PIN_LOCK_H
#define PIN_LOCK_H

#include "base/compiler.h"

#define PIN_MICROSECOND UINT64_C(1000)
#define PIN_MILLISECOND UINT64_C(1000000)
#define PIN_SECOND UINT64_C(1000000000)
#define PIN_FOREVER UINT64_MAX

enum { PIN_LOCK_FREE, PIN_LOCK_TAKEN, PIN_LOCK_AWAITED };

struct pin_lock {
	_Atomic uint32_t word;
};

PIN_PRIVATE uint64_t pin_now(void);
void pin_sleep(uint64_t duration);

/* Sleeps while *word is `value`.  Returns false if the deadline came first. */
bool pin_wait_while(_Atomic uint32_t *word, uint32_t value, uint64_t deadline);
void pin_wake_all(_Atomic uint32_t *word);

PIN_COLD void pin_lock_contended(struct pin_lock *lock);
PIN_COLD void pin_unlock_contended(struct pin_lock *lock);

static inline void pin_lock(struct pin_lock *lock)
{
	uint32_t expected = PIN_LOCK_FREE;

	if (unlikely(!atomic_compare_exchange_strong_explicit(&lock->word, &expected,
							      PIN_LOCK_TAKEN, memory_order_acquire,
							      memory_order_relaxed)))
		pin_lock_contended(lock);
}

static inline void pin_unlock(struct pin_lock *lock)
{
	if (unlikely(atomic_exchange_explicit(&lock->word, PIN_LOCK_FREE, memory_order_release) ==
		     PIN_LOCK_AWAITED))
		pin_unlock_contended(lock);
}

/* Every module with a lock has a function that takes one of these. */
enum pin_fork_phase { PIN_FORK_PREPARE, PIN_FORK_PARENT, PIN_FORK_CHILD };

static inline void pin_lock_over_fork(struct pin_lock *lock, enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_PREPARE)
		pin_lock(lock);
	else
		pin_unlock(lock);
}

#endif
