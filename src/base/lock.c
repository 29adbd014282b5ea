/* lock.c - locks, waiting and time, on futexes. */
#include "base/lock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Most locks are held for tens of nanoseconds, far less than a sleep costs. */
enum { SPIN_ROUNDS = 24, MOST_PAUSES = 64 };

static void futex(_Atomic uint32_t *word, int operation, uint32_t value,
		  const struct timespec *timeout)
{
	int saved = errno;

	syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, timeout, NULL, 0);
	errno = saved;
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

uint64_t pin_now(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * PIN_SECOND + (uint64_t)now.tv_nsec;
}

bool pin_wait_while(_Atomic uint32_t *word, uint32_t value, uint64_t deadline)
{
	/* Acquire: the waiter goes on to read what the waker wrote before. */
	while (atomic_load_explicit(word, memory_order_acquire) == value) {
		uint64_t left = pin_excess(deadline, pin_now());
		struct timespec timeout = { .tv_sec = (time_t)(left / PIN_SECOND),
					    .tv_nsec = (long)(left % PIN_SECOND) };

		if (left == 0)
			return false;
		futex(word, FUTEX_WAIT, value, deadline == PIN_FOREVER ? NULL : &timeout);
	}
	return true;
}

void pin_wake_all(_Atomic uint32_t *word)
{
	futex(word, FUTEX_WAKE, INT_MAX, NULL);
}

/* Unlike nanosleep, this is no cancellation point. */
void pin_sleep(uint64_t duration)
{
	_Atomic uint32_t never = 0;

	pin_wait_while(&never, 0, pin_now() + duration);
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
	if (spin_for(lock))
		return;
	while (atomic_exchange_explicit(&lock->word, PIN_LOCK_AWAITED, memory_order_acquire) !=
	       PIN_LOCK_FREE)
		futex(&lock->word, FUTEX_WAIT, PIN_LOCK_AWAITED, NULL);
}

void pin_unlock_contended(struct pin_lock *lock)
{
	futex(&lock->word, FUTEX_WAKE, 1, NULL);
}
