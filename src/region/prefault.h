/* prefault.h - bring fresh pages into memory. */
#ifndef PIN_PREFAULT_H
#define PIN_PREFAULT_H

#include "base/compiler.h"

#include <pthread.h>

/* Returns false if the kernel says that it could not supply every page. */
bool pin_prefault(char *base, size_t size, bool may_use_threads);

/* Starts a thread that takes none of the program's signals.  Calls malloc. */
bool pin_start_thread(pthread_t *thread, pthread_attr_t *attributes, void *(*run)(void *),
		      void *arg);

#endif
