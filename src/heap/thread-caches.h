/* thread-caches.h - what threads.c may do to all the caches of one thread. */
#ifndef PIN_THREAD_CACHES_H
#define PIN_THREAD_CACHES_H

#include "heap/cache.h"

/* Records with no caches, for threads that have not needed one and for those that are exiting. */
extern struct pin_thread pin_thread_not_yet;
extern struct pin_thread pin_thread_no_more;

/* Set by each thread for its own caches, and cleared by whoever is about to visit every thread. */
extern atomic_bool pin_any_cache_opened;
extern atomic_bool pin_any_block_stashed;

static inline bool pin_is_enrolled(const struct pin_thread *thread)
{
	return thread != &pin_thread_not_yet && thread != &pin_thread_no_more;
}

static inline struct pin_lock *pin_thread_lock(struct pin_thread *thread)
	PIN_KNOWN_AS(pin_any_thread_lock)
{
	return &thread->lock;
}

/* Only the thread itself may, or anyone once it is gone. */
void pin_thread_empty_caches(struct pin_thread *thread);

/* For a record that a new thread takes over, and for one whose thread has gone. */
void pin_thread_join_homes(struct pin_thread *thread, struct pin_home *inherited);
void pin_thread_leave_homes(struct pin_thread *thread);

/* The two halves of a robbery, between which every thread must pass a barrier.  The first returns
 * whether the thread has caches that are not known to be empty. */
bool pin_thread_close_caches(struct pin_thread *thread) PIN_REQUIRES(pin_any_thread_lock);
void pin_thread_take_robbed(struct pin_thread *thread);

/* Returns whether any had a block. */
bool pin_thread_close_stashes(struct pin_thread *thread);

size_t pin_thread_cached_bytes(struct pin_thread *thread, const struct pin_pool *only);

#endif
