/* lock.h - ranked locks.  They leave errno alone.
 *
 * They are our own because a forked child must be able to release them. */
#ifndef PIN_LOCK_H
#define PIN_LOCK_H

#include "base/rank.h"

enum { PIN_LOCK_FREE, PIN_LOCK_TAKEN, PIN_LOCK_AWAITED };

struct pin_lock {
	_Atomic uint32_t word;
	enum pin_rank rank;
};

#define pin_assert_locked(lock) \
	pin_assert(pin_holds_rank((lock)->rank) || pin_holds_rank(PIN_RANK_ALL_LOCKS))

/* A ThreadSanitizer that has not compiled us sees the program's accesses but not our atomics.  It
 * must hear of the locks, or it takes a block's next user for a rival of its last. */
void __tsan_acquire(void *address) __attribute__((weak));
void __tsan_release(void *address) __attribute__((weak));
#define PIN_MUST_TELL_TSAN (!PIN_BUILT_WITH_TSAN && unlikely(__tsan_acquire))

PIN_COLD void pin_lock_contended(struct pin_lock *lock);

static inline void pin_lock(struct pin_lock *lock)
{
	uint32_t expected = PIN_LOCK_FREE;

	pin_assert(pin_holds_rank(PIN_RANK_ALL_LOCKS) ||
		   (lock->rank > PIN_RANK_DRIVER && pin_may_wait_for(lock->rank)));
	/* A signal handler must see the rank for as long as the lock may be taken. */
	pin_enter_rank(lock->rank);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(!atomic_compare_exchange_strong_explicit(&lock->word, &expected,
							      PIN_LOCK_TAKEN, memory_order_acquire,
							      memory_order_relaxed)))
		pin_lock_contended(lock);
	if (PIN_MUST_TELL_TSAN)
		__tsan_acquire(lock);
}

/* A hint, for a thread that does not hold it. */
static inline bool pin_is_contended(const struct pin_lock *lock)
{
	return pin_load(&lock->word) != PIN_LOCK_FREE;
}

/* The C library has no gettid before glibc 2.30. */
int pin_thread_id(void);

void pin_futex(_Atomic uint32_t *word, int operation, uint32_t value, const void *timeout);
PIN_COLD void pin_unlock_contended(struct pin_lock *lock);

static inline void pin_unlock(struct pin_lock *lock)
{
	if (unlikely(pin_holds_rank(PIN_RANK_ALL_LOCKS)))
		return;
	if (PIN_MUST_TELL_TSAN)
		__tsan_release(lock);
	if (unlikely(atomic_exchange_explicit(&lock->word, PIN_LOCK_FREE, memory_order_release) ==
		     PIN_LOCK_AWAITED))
		pin_unlock_contended(lock);
	atomic_signal_fence(memory_order_seq_cst);
	pin_ranks_held &= ~(1U << lock->rank);
}

static inline void pin_end_guard(struct pin_lock *const *lock)
{
	pin_unlock(*lock);
}

/* Takes the lock until the end of the scope. */
#define PIN_GUARD(lock) PIN_GUARD_AS(lock, __COUNTER__)
#define PIN_GUARD_AS(lock, number)                                                                \
	struct pin_lock *const PIN_PASTE(guard, number) __attribute__((cleanup(pin_end_guard))) = \
		(lock);                                                                           \
	pin_lock(PIN_PASTE(guard, number))

/* For the functions that engine/fork.c calls. */
enum pin_fork_phase { PIN_FORK_PREPARE, PIN_FORK_PARENT, PIN_FORK_CHILD };

void pin_lock_over_fork(struct pin_lock *lock, enum pin_fork_phase phase);

#endif
