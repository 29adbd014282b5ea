/* lock.h - ranked locks.  They leave errno alone.
 *
 * They are our own because a forked child must be able to release them. */
#ifndef PIN_LOCK_H
#define PIN_LOCK_H

#include "base/rank.h"

enum { PIN_LOCK_FREE, PIN_LOCK_TAKEN, PIN_LOCK_AWAITED };

/* The thread that has a lock or a turn, in a debug build.  A thread goes by the address of its
 * thread-local data, which a fork does not change. */
struct pin_holder {
#if PIN_DEBUG
	_Atomic(const void *) thread;
#endif
};

#if PIN_DEBUG
#define pin_is_this_thread(holder) (pin_load(&(holder)->thread) == &pin_ranks_held)
#define pin_set_holder(holder, is_held) \
	pin_store(&(holder)->thread, (is_held) ? &pin_ranks_held : NULL)
#else
#define pin_is_this_thread(holder) ((void)(holder), true)
#define pin_set_holder(holder, is_held) ((void)(holder))
#endif

struct PIN_LOCKABLE pin_lock {
	_Atomic uint32_t word;
	enum pin_rank rank;
	struct pin_holder holder;
};

/* For a lock that is not static. */
void pin_lock_init(struct pin_lock *lock, enum pin_rank rank);

/* For a lock or a turn. */
#define pin_assert_locked(lock) pin_assert(pin_is_this_thread(&(lock)->holder))

/* The same for code that the compiler cannot see is under the lock, such as a fork handler's. */
static inline void pin_vouch_for(const struct pin_lock *lock) PIN_VOUCHES_FOR(lock)
{
	pin_assert_locked(lock);
}

/* A ThreadSanitizer that has not compiled us sees the program's accesses but not our atomics.  It
 * must hear of the locks, or it takes a block's next user for a rival of its last. */
void __tsan_acquire(void *address) __attribute__((weak));
void __tsan_release(void *address) __attribute__((weak));
#define PIN_MUST_TELL_TSAN (!PIN_BUILT_WITH_TSAN && unlikely(__tsan_acquire))

PIN_COLD void pin_lock_contended(struct pin_lock *lock);

static inline void pin_lock(struct pin_lock *lock) PIN_ACQUIRES(lock) PIN_UNCHECKED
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
	pin_set_holder(&lock->holder, true);
	if (PIN_MUST_TELL_TSAN)
		__tsan_acquire(lock);
}

/* For a thread that may have locks of this rank already.  It must have a lock of an earlier rank
 * that keeps every other thread from doing the same. */
static inline void pin_lock_another(struct pin_lock *lock) PIN_ACQUIRES(lock)
{
	pin_ranks_held &= ~(1U << lock->rank);
	pin_lock(lock);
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

static inline void pin_unlock(struct pin_lock *lock) PIN_RELEASES(lock) PIN_UNCHECKED
{
	pin_assert_locked(lock);
	if (unlikely(pin_holds_rank(PIN_RANK_ALL_LOCKS)))
		return;
	pin_set_holder(&lock->holder, false);
	if (PIN_MUST_TELL_TSAN)
		__tsan_release(lock);
	if (unlikely(atomic_exchange_explicit(&lock->word, PIN_LOCK_FREE, memory_order_release) ==
		     PIN_LOCK_AWAITED))
		pin_unlock_contended(lock);
	atomic_signal_fence(memory_order_seq_cst);
	pin_ranks_held &= ~(1U << lock->rank);
}

static inline void pin_end_guard(struct pin_lock *const *lock) PIN_RELEASES(*lock)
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

/* Takes the lock in the first phase and releases it in the others.  This hand-over has to stay:
 * the C library calls one handler before the fork and another after it. */
void pin_lock_over_fork(struct pin_lock *lock, enum pin_fork_phase phase);

#endif
