/* watch.h - notice that the program has loaded a GPU driver's library. */
#ifndef PIN_WATCH_H
#define PIN_WATCH_H

#include "api/frontend.h"

#include <link.h>

/* These files are also the malloc of libpinalloc-on-use.so, whose heap no plugin gets. */
#ifndef PIN_IS_ON_USE
#define PIN_IS_ON_USE 0
#endif

enum pin_driver { PIN_DRIVER_CUDA, PIN_DRIVER_HSA, PIN_DRIVER_HIP, PIN_DRIVER_COUNT };

const char *pin_driver_plugin(enum pin_driver driver);
bool pin_watch_has_seen(enum pin_driver driver);
bool pin_watch_is_off(void); /* no plugin is to have the heap */

/* Whether the libraries that the program was started with have been constructed.  No driver may
 * be called before. */
bool pin_watch_has_begun(void);

/* A bit for each driver that has yet to be acted on. */
extern __attribute__((visibility("hidden"))) _Atomic unsigned int pin_watch_due;

/* Set when this thread has added a library to the loader's list, for whoever cares to clear it. */
extern __attribute__((visibility("hidden"))) PIN_TLS bool pin_watch_has_loaded;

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

/* May warn or start the helper thread, and so call malloc. */
PIN_COLD void pin_watch_act(const void *caller);

/* For a forked child, which has no helper. */
void pin_watch_again(void);

#endif
