/* thread.h - start the library's own threads. */
#ifndef PIN_THREAD_H
#define PIN_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

/* Starts a thread that takes none of the program's signals, on `cpus` unless that is NULL.
 * Calls malloc. */
bool pin_start_thread(pthread_t *thread, const cpu_set_t *cpus, void *(*run)(void *), void *arg);

#endif
