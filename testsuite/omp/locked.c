/* locked.c - ask the kernel whether every page of a range is locked. */
#include "locked.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel refuses to invalidate a locked page, and otherwise does nothing. */
bool is_locked(const void *address, size_t size)
{
	uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	uintptr_t start = (uintptr_t)address;

	for (uintptr_t at = start - start % page; at < start + size; at += page) {
		if (syscall(SYS_msync, at, page, MS_INVALIDATE) == 0 || errno != EBUSY)
			return false;
	}
	return true;
}
