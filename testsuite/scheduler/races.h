/* races.h - find accesses that nothing orders, whether or not they met in this run.
 *
 * Each thread has a vector clock: for every thread, the latest of its times that is known to come
 * before now.  A release leaves a copy at an address, and an acquire there adds it to the
 * acquirer's.  Two accesses to one byte race if one is a write, one is not atomic, and the second
 * thread's clock has not reached the time of the first. */
#ifndef TEST_SCHEDULER_RACES_H
#define TEST_SCHEDULER_RACES_H

#include <stdbool.h>
#include <stddef.h>

enum { ACCESS_READ = 0, ACCESS_WRITE = 1, ACCESS_ATOMIC = 2 };

/* Fails the run on a race.  `place` is where in the code the access is made. */
void races_access(const volatile void *address, size_t size, int kind, const void *place);

/* A read-modify-write keeps what earlier releases have left, and a store replaces it, if it is
 * relaxed with nothing. */
void races_acquire(const volatile void *address);
void races_release(const volatile void *address, bool keeps_earlier);
void races_drop_releases(const volatile void *address);

/* The new thread comes after all that the current one has done. */
void races_start_thread(int thread);

/* For pages that are unmapped. */
void races_forget(const void *pages, size_t size);

#endif
