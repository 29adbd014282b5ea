/* threads.h - the threads that have caches, and what is done to all their caches at once. */
#ifndef PIN_THREADS_H
#define PIN_THREADS_H

#include "heap/cache.h"

/* A thread has no cache until it is enrolled, and none again once it has left.  One that begins by
 * freeing a block may be taking over another's work, so it gets that block's home if it is vacant.
 */
bool pin_thread_is_new(void);
bool pin_thread_enrol(struct pin_home *inherited);
void pin_thread_leave(void);

/* Returns every thread's cached blocks to their slabs, in all pools. */
void pin_caches_rob(void);

/* False if no cache has been opened since the last robbery. */
bool pin_caches_may_have_blocks(void);

/* Returns whether any thread's stash had a block. */
bool pin_caches_close_stashes(void);

/* Of one pool, or with NULL of all. */
size_t pin_cached_bytes(const struct pin_pool *only);

/* In the child, every cache is robbed, so the next call of any kind takes the slow way. */
void pin_caches_fork(enum pin_fork_phase phase);

/* For a child that is known to have one thread: the other records' caches are anybody's to empty.
 */
void pin_caches_orphan_others(void);

#endif
