/* glibc.c - reach the functions of glibc that we hide and that have no second name. */
#include "preload/glibc.h"

#include "base/diag.h"
#include "base/rank.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum function {
	USABLE_SIZE,
	TRIM,
	FORK,
	REGISTER_ATFORK,
	START_MAIN,
	MADVISE,
	MALLINFO,
	FUNCTION_COUNT
};

static _Atomic(void *) found[FUNCTION_COUNT];

/* Another library's hook on dlsym can take RTLD_NEXT to mean after itself, which is us. */
static void *find_next(const char *name)
{
	void *address = dlsym(RTLD_NEXT, name);
	Dl_info ours;
	Dl_info its;

	if (address && dladdr(address, &its) && dladdr(found, &ours) &&
	    its.dli_fbase == ours.dli_fbase)
		return dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), name);
	return address;
}

static void *look_up(enum function function)
{
	static const char *const names[] = { "malloc_usable_size", "malloc_trim",       "fork",
					     "__register_atfork",  "__libc_start_main", "madvise",
					     PIN_MALLINFO_NAME };

	_Static_assert(PIN_COUNT_OF(names) == FUNCTION_COUNT, "each has a name");
	if (!pin_load(&found[function]))
		pin_store(&found[function], find_next(names[function]));
	void *address = pin_load(&found[function]);

	if (!address)
		pin_fatal("the C library has no %s; the malloc replacement needs glibc",
			  names[function]);
	return address;
}

/* glibc ignores this parameter.  Unlike an allocation, the call takes no memory.  And glibc learns
 * where the break is only from the first sbrk, which UCX takes for granted in testing its hooks. */
void pin_glibc_set_up(void)
{
	mallopt(M_NLBLKS, 0);
	sbrk(0);
}

void pin_glibc_look_up(void)
{
	for (enum function function = 0; function < FUNCTION_COUNT; function++)
		look_up(function);
}

size_t pin_glibc_usable_size(void *block)
{
	return ((size_t(*)(void *))look_up(USABLE_SIZE))(block);
}

int pin_glibc_trim(size_t pad)
{
	return ((int (*)(size_t))look_up(TRIM))(pad);
}

pid_t pin_glibc_fork(void)
{
	return ((pid_t(*)(void))look_up(FORK))();
}

int pin_glibc_register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			      void *library)
{
	__typeof__(pin_glibc_register_atfork) *install = look_up(REGISTER_ATFORK);

	return install(prepare, parent, child, library);
}

int pin_glibc_start_main(void *entry, int argc, char **argv, void *init, void *fini,
			 void *loader_fini, void *stack_end)
{
	__typeof__(pin_glibc_start_main) *start = look_up(START_MAIN);

	return start(entry, argc, argv, init, fini, loader_fini, stack_end);
}

/* Until it has been looked up, dlsym could call malloc, and malloc this; but malloc discards pages
 * only under a lock.  A constructor that runs before ours may be testing its hook on libc's. */
int pin_glibc_madvise(void *start, size_t size, int advice)
{
	bool may_look_up = advice == MADV_DONTNEED && pin_ranks_held == 0;
	__typeof__(madvise) *advise = may_look_up ? look_up(MADVISE) : pin_load(&found[MADVISE]);

	return advise ? advise(start, size, advice)
		      : (int)syscall(SYS_madvise, start, size, advice);
}

pin_mallinfo_t pin_glibc_mallinfo(void)
{
	return ((pin_mallinfo_t(*)(void))look_up(MALLINFO))();
}

bool pin_glibc_checks_alignment(void)
{
	return strverscmp(gnu_get_libc_version(), "2.38") >= 0;
}
