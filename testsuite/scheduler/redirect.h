/* redirect.h - included first in each file of the product that is built for the scheduler.
 *
 * It changes only names at link level, so the product's code is the real one.  Its calls to the C
 * library reach libc.c and kernel.c.  The functions that the malloc replacement exports get other
 * names, so that the test itself keeps glibc's. */
#ifndef TEST_SCHEDULER_REDIRECT_H
#define TEST_SCHEDULER_REDIRECT_H

#undef _FORTIFY_SOURCE /* which would call other functions */

#define PRAGMA(words) _Pragma(#words)
#define SIMULATED(name) PRAGMA(redefine_extname name simulated_##name)
#define TESTED(name) PRAGMA(redefine_extname name tested_##name)

/* clang-format off */
SIMULATED(clock_gettime) SIMULATED(dlsym) SIMULATED(getrlimit) SIMULATED(syscall)
SIMULATED(mincore) SIMULATED(mmap) SIMULATED(mremap) SIMULATED(munmap)
SIMULATED(memcpy) SIMULATED(memset)
SIMULATED(pthread_atfork) SIMULATED(pthread_create) SIMULATED(pthread_detach)
SIMULATED(pthread_join) SIMULATED(pthread_key_create) SIMULATED(pthread_once)
SIMULATED(pthread_setspecific) SIMULATED(sched_getcpu)
SIMULATED(__libc_calloc) SIMULATED(__libc_free) SIMULATED(__libc_malloc)
SIMULATED(__libc_memalign) SIMULATED(__libc_realloc)

TESTED(aligned_alloc) TESTED(calloc) TESTED(cfree) TESTED(free) TESTED(free_aligned_sized)
TESTED(free_sized) TESTED(malloc) TESTED(malloc_trim) TESTED(malloc_usable_size) TESTED(memalign)
TESTED(posix_memalign) TESTED(pvalloc) TESTED(realloc) TESTED(reallocarray) TESTED(valloc)
TESTED(madvise) TESTED(mlock) TESTED(mlock2) TESTED(mlockall) TESTED(mprotect) TESTED(munlock)
TESTED(munlockall) TESTED(pkey_mprotect) TESTED(posix_madvise)
/* clang-format on */

/* No other thread runs while this one spins. */
#define __builtin_ia32_pause() ((void)0)

#endif
