/* pages.c - the calls that change pages.  On the heap they go by libpinalloc.so, and elsewhere
 * straight on. */
#include "base/kernel.h"
#include "base/pagesize.h"
#include "malloc/malloc.h"
#include "preload/glibc.h"

#include <pinalloc.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KERNELS = -1 };

/* Gives 0, an error number, or KERNELS if the call is not ours. */
static int on_heap(enum pin_page_call call, const void *start, size_t size, int arg)
{
	return pin_map_area(start) ? pin_malloc_pages(call, start, size, arg) : KERNELS;
}

static int conclude(int code)
{
	if (code == 0)
		return 0;
	errno = code;
	return -1;
}

static bool is_aligned(const void *start)
{
	return (uintptr_t)start % pin_page_size() == 0;
}

PIN_EXPORT int madvise(void *start, size_t size, int advice)
{
	bool only_asks = advice == MADV_POPULATE_READ || advice == MADV_POPULATE_WRITE ||
			 advice == MADV_WILLNEED;
	int code = only_asks || size == 0 || !is_aligned(start)
			   ? KERNELS
			   : on_heap(PIN_PAGES_ADVISE, start, size, advice);

	return code == KERNELS ? pin_glibc_madvise(start, size, advice) : conclude(code);
}

/* POSIX's advice destroys nothing, so glibc ignores this one too. */
PIN_EXPORT int posix_madvise(void *start, size_t size, int advice)
{
	PIN_KEEP_ERRNO;

	return advice == POSIX_MADV_DONTNEED || madvise(start, size, advice) == 0 ? 0 : errno;
}

/* A call that fails may have changed some of the pages. */
static int protect(long call, void *start, size_t size, int protection, int key)
{
	on_heap(PIN_PAGES_WILL_PROTECT, start, size, call == SYS_pkey_mprotect);
	if (syscall(call, start, size, protection, key) != 0)
		return -1;
	on_heap(PIN_PAGES_PROTECTED, start, size, protection);
	return 0;
}

PIN_EXPORT int mprotect(void *start, size_t size, int protection)
{
	return protect(SYS_mprotect, start, size, protection, 0);
}

PIN_EXPORT int pkey_mprotect(void *start, size_t size, int protection, int key)
{
	return protect(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, start, size, protection, key);
}

/* A range is noted once the kernel has locked it, and then locked again: another thread may have
 * made the heap yield those very pages in between. */
static int lock(long call, const void *start, size_t size, unsigned int flags)
{
	while (syscall(call, start, size, flags) != 0)
		if (errno != ENOMEM || pin_malloc_pages(PIN_PAGES_NOT_LOCKED, start, size, 0) != 0)
			return -1;
	if (on_heap(PIN_PAGES_LOCKED, start, size, 0) == KERNELS)
		return 0;
	return (int)syscall(call, start, size, flags);
}

PIN_EXPORT int mlock(const void *start, size_t size)
{
	return lock(SYS_mlock, start, size, 0);
}

PIN_EXPORT int mlock2(const void *start, size_t size, unsigned int flags)
{
	return lock(flags ? SYS_mlock2 : SYS_mlock, start, size, flags);
}

PIN_EXPORT int munlock(const void *start, size_t size)
{
	int code = on_heap(PIN_PAGES_UNLOCK, start, size, 0);

	return code == KERNELS ? (int)syscall(SYS_munlock, start, size) : conclude(code);
}

PIN_EXPORT int mlockall(int flags)
{
	int code = pin_malloc_pages(PIN_PAGES_LOCK_ALL, NULL, 0, flags);

	return code == KERNELS ? (int)syscall(SYS_mlockall, flags) : conclude(code);
}

PIN_EXPORT int munlockall(void)
{
	if (syscall(SYS_munlockall) != 0)
		return -1;
	pin_malloc_pages(PIN_PAGES_ALL_UNLOCKED, NULL, 0, 0);
	return 0;
}
