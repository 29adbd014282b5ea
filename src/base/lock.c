/* lock.c - ranked locks, on futexes. */
#include "base/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Most locks are held for tens of nanoseconds, far less than a sleep costs. */
enum { SPIN_ROUNDS = 24, MOST_PAUSES = 64 };

PIN_TLS uint32_t pin_ranks_held;

void pin_futex(_Atomic uint32_t *word, int operation, uint32_t value, const void *timeout)
{
	PIN_KEEP_ERRNO;

	syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, timeout, NULL, 0);
}

int pin_thread_id(void)
{
	return (int)syscall(SYS_gettid);
}

/* An older fork handler may allocate, and so make a lock, while its thread has all the others.  Our
 * handler will release that one too, so it must begin as taken. */
void pin_lock_init(struct pin_lock *lock, enum pin_rank rank)
{
	lock->rank = rank;
	if (pin_holds_rank(PIN_RANK_ALL_LOCKS)) {
		pin_store(&lock->word, PIN_LOCK_TAKEN);
		pin_set_holder(&lock->holder, true);
	}
}

static void pause_cpu(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#else
	atomic_signal_fence(memory_order_seq_cst);
#endif
}

static bool spin_for(struct pin_lock *lock)
{
	size_t pauses = 1;

	for (int round = 0; round < SPIN_ROUNDS; round++) {
		uint32_t expected = PIN_LOCK_FREE;

		for (size_t i = 0; i < pauses; i++)
			pause_cpu();
		pauses = pin_min(2 * pauses, MOST_PAUSES);
		if (pin_load(&lock->word) == PIN_LOCK_FREE &&
		    atomic_compare_exchange_strong_explicit(&lock->word, &expected, PIN_LOCK_TAKEN,
							    memory_order_acquire,
							    memory_order_relaxed))
			return true;
	}
	return false;
}

void pin_lock_contended(struct pin_lock *lock)
{
	if (pin_holds_rank(PIN_RANK_ALL_LOCKS) || spin_for(lock))
		return;
	while (atomic_exchange_explicit(&lock->word, PIN_LOCK_AWAITED, memory_order_acquire) !=
	       PIN_LOCK_FREE)
		pin_futex(&lock->word, FUTEX_WAIT, PIN_LOCK_AWAITED, NULL);
}

void pin_unlock_contended(struct pin_lock *lock)
{
	pin_futex(&lock->word, FUTEX_WAKE, 1, NULL);
}

void pin_lock_over_fork(struct pin_lock *lock, enum pin_fork_phase phase) PIN_UNCHECKED
{
	if (phase == PIN_FORK_PREPARE)
		pin_lock_another(lock);
	else
		pin_unlock(lock);
}
