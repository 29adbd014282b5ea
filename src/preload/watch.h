/* watch.h - notice that the program has loaded a GPU driver's library. */
#ifndef PIN_WATCH_H
#define PIN_WATCH_H

#include "heap/cache.h"

#include <link.h>

/* What the next look must do: a bit for each driver to watch again after a fork, and this. */
#define PIN_WATCH_SCAN 0x100U

extern __attribute__((visibility("hidden"))) _Atomic unsigned int pin_watch_due;

/* The loader calls calloc after it has listed a new library and before it declares its list
 * consistent.  That tells us when to look, without interposing dlopen. */
PIN_INLINE void pin_watch_on_calloc(void)
{
	if (unlikely(__atomic_load_n(&_r_debug.r_state, __ATOMIC_RELAXED) != RT_CONSISTENT)) {
		atomic_fetch_or(&pin_watch_due, PIN_WATCH_SCAN);
		pin_malloc_cache = NULL; /* so that this thread's very next call looks */
	}
}

/* `caller` is malloc's return address.  May start the helper thread, and so call malloc. */
PIN_COLD void pin_watch_look(const void *caller);

#endif
