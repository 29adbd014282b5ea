/* libc.h - the C library as the product sees it under the scheduler, and the malloc replacement as
 * the test sees it. */
#ifndef TEST_SCHEDULER_LIBC_H
#define TEST_SCHEDULER_LIBC_H

#include "preload/glibc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Runs the product's fork handlers around `between`, as in the parent of a fork. */
void run_fork_handlers(void (*between)(void *), void *arg);

__typeof__(dlsym) simulated_dlsym;
__typeof__(memcpy) simulated_memcpy;
__typeof__(memset) simulated_memset;
__typeof__(pthread_atfork) simulated_pthread_atfork;
__typeof__(pthread_create) simulated_pthread_create;
__typeof__(pthread_detach) simulated_pthread_detach;
__typeof__(pthread_join) simulated_pthread_join;
__typeof__(pthread_key_create) simulated_pthread_key_create;
__typeof__(pthread_once) simulated_pthread_once;
__typeof__(pthread_setspecific) simulated_pthread_setspecific;
__typeof__(sched_getcpu) simulated_sched_getcpu;
__typeof__(__libc_calloc) simulated___libc_calloc;
__typeof__(__libc_free) simulated___libc_free;
__typeof__(__libc_malloc) simulated___libc_malloc;
__typeof__(__libc_memalign) simulated___libc_memalign;
__typeof__(__libc_realloc) simulated___libc_realloc;

__typeof__(calloc) tested_calloc;
__typeof__(free) tested_free;
__typeof__(malloc) tested_malloc;
__typeof__(malloc_trim) tested_malloc_trim;
__typeof__(memalign) tested_memalign;
__typeof__(realloc) tested_realloc;
__typeof__(madvise) tested_madvise;
__typeof__(mlock) tested_mlock;
__typeof__(munlock) tested_munlock;
__typeof__(munlockall) tested_munlockall;

#endif
