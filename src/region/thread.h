/* thread.h - start the library's own threads. */
#ifndef PIN_THREAD_H
#define PIN_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that takes none of the program's signals.  Calls malloc. */
bool pin_start_thread(pthread_t *thread, pthread_attr_t *attributes, void *(*run)(void *),
		      void *arg);

#endif
