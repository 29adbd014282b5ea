/* prefault.h - bring fresh pages into memory. */
#ifndef PIN_PREFAULT_H
#define PIN_PREFAULT_H

#include "base/compiler.h"

#include <pthread.h>

/* Does what it can; whoever pins the range finds out whether that was enough. */
void pin_prefault(char *base, size_t size, bool may_use_threads);

/* Starts a thread that takes none of the program's signals.  Calls malloc. */
bool pin_start_thread(pthread_t *thread, pthread_attr_t *attributes, void *(*run)(void *),
		      void *arg);

#endif
