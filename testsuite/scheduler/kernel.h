/* kernel.h - the kernel as the product sees it under the scheduler.
 *
 * Mappings are cut from one arena, so that addresses are the same in every run, and locks are only
 * recorded, so that a run needs no right to lock.  /proc and /sys are empty. */
#ifndef TEST_SCHEDULER_KERNEL_H
#define TEST_SCHEDULER_KERNEL_H

#include "base/compiler.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define ARENA_SIZE PIN_GIB

void kernel_configure(size_t memlock_limit, bool has_membarrier);

char *kernel_map(size_t size);
size_t kernel_offset_of(const void *address); /* in the arena */

/* Of every page under a range. */
bool kernel_has_mapped(const void *address, size_t size);
bool kernel_has_locked(const void *address, size_t size);

size_t kernel_locked_bytes(void);

__typeof__(clock_gettime) simulated_clock_gettime;
__typeof__(getrlimit) simulated_getrlimit;
__typeof__(madvise) simulated_madvise;
__typeof__(mincore) simulated_mincore;
__typeof__(mmap) simulated_mmap;
__typeof__(mremap) simulated_mremap;
__typeof__(munmap) simulated_munmap;
__typeof__(syscall) simulated_syscall;

#endif
