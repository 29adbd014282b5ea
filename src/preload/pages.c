/* pages.c - the calls that change pages.  On the heap they go by the core, and elsewhere straight
 * on. */
#include "api/frontend.h"
#include "preload/glibc.h"

#include <sys/syscall.h>
#include <unistd.h>

/* The core's own calls come by here too, under its locks. */
static bool is_on_heap(const void *start, size_t size)
{
	return pin_map_area(start) && size < PIN_LARGEST && pin_may_wait_for(PIN_RANK_ALLOCATORS);
}

static int on_whole_pages(enum pin_page_call call, const void *start, size_t size, int arg)
{
	char *first = pin_align_down(start, pin_page_size());
	char *end = pin_align_up((const char *)start + size, pin_page_size());
	int code = pin_core.pages_call(call, first, (size_t)(end - first), arg);

	if (code == 0)
		return 0;
	errno = code;
	return -1;
}

PIN_EXPORT int madvise(void *start, size_t size, int advice)
{
	bool only_asks = advice == MADV_POPULATE_READ || advice == MADV_POPULATE_WRITE ||
			 advice == MADV_WILLNEED;

	if (only_asks || size == 0 || !is_on_heap(start, size) ||
	    (uintptr_t)start % pin_page_size())
		return pin_glibc_madvise(start, size, advice);
	return on_whole_pages(PIN_PAGES_ADVISE, start, size, advice);
}

/* POSIX's advice destroys nothing, so glibc ignores this one too. */
PIN_EXPORT int posix_madvise(void *start, size_t size, int advice)
{
	PIN_KEEP_ERRNO;

	return advice == POSIX_MADV_DONTNEED || madvise(start, size, advice) == 0 ? 0 : errno;
}

PIN_EXPORT int mprotect(void *start, size_t size, int protection)
{
	if (is_on_heap(start, size))
		on_whole_pages(PIN_PAGES_ALTER, start, size, PIN_ALTERED_PROTECTION);
	return (int)syscall(SYS_mprotect, start, size, protection);
}

PIN_EXPORT int pkey_mprotect(void *start, size_t size, int protection, int key)
{
	if (key == -1)
		return mprotect(start, size, protection);
	if (is_on_heap(start, size))
		on_whole_pages(PIN_PAGES_ALTER, start, size,
			       PIN_ALTERED_PROTECTION | PIN_ALTERED_KEY);
	return (int)syscall(SYS_pkey_mprotect, start, size, protection, key);
}

/* A range is noted once the kernel has locked it, and then locked again: another thread may have
 * made the heap yield those very pages in between. */
static int lock(long call, const void *start, size_t size, unsigned int flags)
{
	size_t most = pin_round_up((uintptr_t)start % pin_page_size() + size, pin_page_size());

	while (syscall(call, start, size, flags) != 0)
		if (errno != ENOMEM || !pin_may_wait_for(PIN_RANK_ALLOCATORS) ||
		    !pin_core.pages_yield(most))
			return -1;
	if (!is_on_heap(start, size))
		return 0;
	on_whole_pages(PIN_PAGES_LOCK, start, size, 0);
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
	if (is_on_heap(start, size))
		return on_whole_pages(PIN_PAGES_UNLOCK, start, size, 0);
	return (int)syscall(SYS_munlock, start, size);
}

PIN_EXPORT int mlockall(int flags)
{
	return pin_may_wait_for(PIN_RANK_ALLOCATORS) ? pin_core.pages_lock_all(flags)
						     : (int)syscall(SYS_mlockall, flags);
}

PIN_EXPORT int munlockall(void)
{
	if (syscall(SYS_munlockall) != 0)
		return -1;
	if (pin_may_wait_for(PIN_RANK_ALLOCATORS))
		pin_core.pages_lock_again();
	return 0;
}
