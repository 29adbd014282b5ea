/* watch.h - notice that the program has loaded a GPU driver's library. */
#ifndef PIN_WATCH_H
#define PIN_WATCH_H

#include "heap/cache.h"

#include <link.h>

/* A bit for each driver that the helper has yet to be told of. */
extern __attribute__((visibility("hidden"))) _Atomic unsigned int pin_watch_due;

/* `caller` is the return address of malloc or calloc, here and below. */
PIN_COLD void pin_watch_scan_for_loader(const void *caller);

/* The loader calls calloc after it has listed a new library and before it declares its list
 * consistent.  That tells us when to look, without interposing dlopen. */
PIN_INLINE void pin_watch_on_calloc(size_t element_size, const void *caller)
{
	/* A new thread's TLS table has these, and is made without the loader's lock. */
	bool may_be_tls = element_size == 2 * sizeof(void *);

	if (unlikely(__atomic_load_n(&_r_debug.r_state, __ATOMIC_RELAXED) == RT_ADD) && !may_be_tls)
		pin_watch_scan_for_loader(caller);
}

/* For the libraries that the program was started with. */
void pin_watch_scan(void);

/* May start the helper thread, and so call malloc. */
PIN_COLD void pin_watch_tell_helper(const void *caller);

#endif
