/* set-up.h - connect this library to malloc's pool, at the first call that allows it. */
#ifndef PIN_PRELOAD_SET_UP_H
#define PIN_PRELOAD_SET_UP_H

#include "malloc/malloc.h"

/* These files are also the malloc of libpinalloc-on-use.so, whose heap no plugin gets. */
#ifndef PIN_IS_ON_USE
#define PIN_IS_ON_USE 0
#endif

#define PIN_HIDDEN __attribute__((visibility("hidden")))

extern PIN_HIDDEN atomic_bool pin_is_set_up;

/* Smaller requests are glibc's.  It is 0 until the set-up. */
extern PIN_HIDDEN _Atomic size_t pin_least_size;

/* While set, this thread's requests that would take a lock of ours go to glibc. */
extern PIN_HIDDEN PIN_TLS bool pin_is_closed;

PIN_COLD bool pin_set_up(void);

/* Whether this thread may call pin_malloc_allocate() and pin_malloc_reallocate(). */
static inline bool pin_is_open(void)
{
	/* Acquire, paired with the release in pin_set_up(): publishes the pool. */
	return likely(
		(atomic_load_explicit(&pin_is_set_up, memory_order_acquire) || pin_set_up()) &&
		!pin_is_closed);
}

/* glibc's heap. */
void *pin_ask_glibc(size_t alignment, size_t size, bool wants_zero);

/* The library that pins on use defines these; see struct pin_client. */
void pin_decay_on_use(void);
void pin_summarize_on_use(int fd);

/* And this, for after the program has mapped other pages over a block. */
void pin_unregister_replaced(const void *address);

#endif
