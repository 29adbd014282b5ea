/* page-rules.c - preloaded under `qemu-aarch64 -p', to apply a kernel's rules for large pages.
 *
 * QEMU reports the larger page size and aligns mappings to it, but passes other calls to a kernel
 * that has small pages.  This refuses or widens their ranges as a kernel with large ones does. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

enum { MOST_ARGUMENTS = 6 };

static long (*next_syscall)(long, ...);

/* A preloaded library's constructor runs after those of the program's libraries. */
static long call_kernel(long number, const long a[MOST_ARGUMENTS])
{
	if (!next_syscall)
		next_syscall = dlsym(RTLD_NEXT, "syscall");
	return next_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static long call_by_the_rules(long number, long a[MOST_ARGUMENTS])
{
	long page = (long)getauxval(AT_PAGESZ);

	switch (number) {
	case SYS_mlock:
	case SYS_munlock:
		a[1] += a[0] % page;
		a[0] -= a[0] % page;
		break;
	case SYS_madvise:
	case SYS_mbind:
	case SYS_mincore:
	case SYS_mprotect:
	case SYS_msync:
	case SYS_munmap:
		break;
	default:
		return call_kernel(number, a);
	}
	if (a[0] % page != 0) {
		errno = EINVAL;
		return -1;
	}
	if (number != SYS_mincore)
		a[1] = (long)(((uintptr_t)a[1] + (uintptr_t)page - 1) & -(uintptr_t)page);
	return call_kernel(number, a);
}

EXPORT long syscall(long number, ...)
{
	long arguments[MOST_ARGUMENTS];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < MOST_ARGUMENTS; i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	return call_by_the_rules(number, arguments);
}

static int call_on_range(long number, const void *base, size_t size, long more)
{
	return (int)call_by_the_rules(number,
				      (long[MOST_ARGUMENTS]){ (long)base, (long)size, more });
}

EXPORT int munmap(void *base, size_t size)
{
	return call_on_range(SYS_munmap, base, size, 0);
}

EXPORT int madvise(void *base, size_t size, int advice)
{
	return call_on_range(SYS_madvise, base, size, advice);
}

EXPORT int mprotect(void *base, size_t size, int protection)
{
	return call_on_range(SYS_mprotect, base, size, protection);
}

EXPORT int mlock(const void *base, size_t size)
{
	return call_on_range(SYS_mlock, base, size, 0);
}

/* The first small page of each large one answers for it. */
EXPORT int mincore(void *base, size_t size, unsigned char *is_resident)
{
	for (size_t offset = 0; offset < size; offset += getauxval(AT_PAGESZ))
		if (call_on_range(SYS_mincore, (char *)base + offset, 1, (long)is_resident++) != 0)
			return -1;
	return 0;
}
