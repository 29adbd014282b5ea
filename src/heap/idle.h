/* idle.h - which areas are idle, and the cap on them.  None of it calls a driver. */
#ifndef PIN_IDLE_H
#define PIN_IDLE_H

#include "heap/pool.h"

/* These four need the lock of the area's pool. */
void pin_idle_begin(struct pin_area *area);
void pin_idle_end(struct pin_area *area); /* if it is idle */
void pin_idle_recount_slabs(struct pin_area *area);

/* Keeps or releases an area that has lost its last user. */
void pin_idle_settle_and_unlock(struct pin_area *area);

/* These give up idle areas, the oldest first: so many bytes of one pool, or of all until
 * PINALLOC_CACHE_MAX holds. */
void pin_idle_shed(struct pin_pool *pool, size_t bytes);
void pin_idle_keep_to_cap(void);

bool pin_idle_exists(void);

/* A clock that ticks when pinned memory turns idle or leaves a pool, and so whenever a request
 * that a limit refused may have become possible. */
uint64_t pin_idle_clock(void);
void pin_idle_tick(const struct pin_pool *pool);

/* Cached blocks can keep a whole area from being seen to be idle.  If the user has set a cap,
 * this tells whether such areas alone could break it. */
bool pin_slabs_endanger_cap(void);

#endif
