/* mutex.h - a POSIX mutex that the compiler checks, and that knows its holder in a debug build.
 *
 * It is for the plugins and the driver wrappers, whose locks lie outside the core's ranks and fork
 * handlers.  It needs nothing of the core to link. */
#ifndef PIN_MUTEX_H
#define PIN_MUTEX_H

#include "base/guarded.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct PIN_LOCKABLE pin_mutex {
	pthread_mutex_t posix;
	_Atomic pthread_t holder; /* kept only in a debug build */
};

#define PIN_MUTEX_INITIALIZER                      \
	{                                          \
		.posix = PTHREAD_MUTEX_INITIALIZER \
	}

/* Relaxed: only this thread can have stored its own id. */
static inline void pin_mutex_set_owned(struct pin_mutex *mutex, bool is_owned)
{
	if (!PIN_DEBUG)
		return;
	pthread_t before = atomic_exchange_explicit(
		&mutex->holder, is_owned ? pthread_self() : (pthread_t)0, memory_order_relaxed);

	assert(before == (is_owned ? (pthread_t)0 : pthread_self()));
	(void)before;
}

static inline void pin_mutex_lock(struct pin_mutex *mutex) PIN_ACQUIRES(mutex) PIN_UNCHECKED
{
	pthread_mutex_lock(&mutex->posix);
	pin_mutex_set_owned(mutex, true);
}

static inline void pin_mutex_unlock(struct pin_mutex *mutex) PIN_RELEASES(mutex) PIN_UNCHECKED
{
	pin_mutex_set_owned(mutex, false);
	pthread_mutex_unlock(&mutex->posix);
}

/* Gives up the mutex while it waits.  Returns false at the deadline, which may be NULL. */
static inline bool pin_mutex_await(pthread_cond_t *condition, struct pin_mutex *mutex,
				   const struct timespec *deadline) PIN_REQUIRES(mutex)
{
	pin_mutex_set_owned(mutex, false);
	int code = deadline ? pthread_cond_timedwait(condition, &mutex->posix, deadline)
			    : pthread_cond_wait(condition, &mutex->posix);

	pin_mutex_set_owned(mutex, true);
	return code == 0;
}

static inline void pin_mutex_end_guard(struct pin_mutex *const *mutex) PIN_RELEASES(*mutex)
{
	pin_mutex_unlock(*mutex);
}

/* Takes the mutex until the end of the scope. */
#define PIN_MUTEX_GUARD(mutex)                                                              \
	struct pin_mutex *const mutex_guard __attribute__((cleanup(pin_mutex_end_guard))) = \
		(mutex);                                                                    \
	pin_mutex_lock(mutex_guard)

#endif
