/* drivers.h - which GPU drivers' libraries the program has loaded.
 *
 * A forked child must keep off a driver that its parent has started, and at exit the user is told
 * of one that has not had the heap.  At neither time may we wait for the loader's locks. */
#ifndef PIN_PRELOAD_DRIVERS_H
#define PIN_PRELOAD_DRIVERS_H

#include "preload/set-up.h"

#include <link.h>

enum pin_driver { PIN_DRIVER_CUDA, PIN_DRIVER_HSA, PIN_DRIVER_HIP, PIN_DRIVER_COUNT };

/* For the libraries that the program was started with. */
void pin_drivers_scan(void);

PIN_COLD void pin_drivers_scan_for_loader(const void *caller);

/* The loader calls calloc after it has listed a new library and before it declares its list
 * consistent.  That tells us when to look, without interposing dlopen.  `caller` is calloc's. */
PIN_INLINE void pin_drivers_on_calloc(size_t element_size, const void *caller)
{
	/* A new thread's TLS table has these, and is made without the loader's lock. */
	bool may_be_tls = element_size == 2 * sizeof(void *);

	if (unlikely(__atomic_load_n(&_r_debug.r_state, __ATOMIC_RELAXED) == RT_ADD) && !may_be_tls)
		pin_drivers_scan_for_loader(caller);
}

/* Set when this thread has added a library to the loader's list, for whoever cares to clear it. */
extern PIN_HIDDEN PIN_TLS bool pin_has_loaded_a_library;

/* Before a fork: gives a bit for each driver that is loaded, and says that it has not been started.
 */
unsigned int pin_drivers_find_idle(void);

/* In the child, with that answer, or with 0 if nobody has asked. */
void pin_drivers_inherit(unsigned int idle);

/* As the process exits. */
void pin_drivers_report(void);

#endif
