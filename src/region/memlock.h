/* memlock.h - mlock, and what to say when the limit refuses it. */
#ifndef PIN_MEMLOCK_H
#define PIN_MEMLOCK_H

#include "base/error.h"

#define PIN_HEAP_IS_PAGEABLE "the rest of the heap is pageable unless a GPU driver pins it"

/* SIZE_MAX if there is none, or the process may be exempt. */
size_t pin_memlock_limit(void);

/* Refuses early what cannot succeed, so that no page is faulted in for nothing. */
bool pin_memlock_may_fit(size_t bytes, struct pin_error *error);

/* Whether malloc, which has `locked` bytes, stays within its share of the limit. */
bool pin_memlock_leaves_room(size_t locked, size_t bytes, struct pin_error *error);

/* Turns mlock's error into words. */
bool pin_memlock_refuse(int code, size_t bytes, struct pin_error *error);

/* A failure leaves nothing locked. */
bool pin_memlock(char *base, size_t size, struct pin_error *error);

/* For pages that a driver pins without locking them: a downgrade, unless the user is strict. */
bool pin_memlock_accept_unlocked(const struct pin_error *error);

#endif
