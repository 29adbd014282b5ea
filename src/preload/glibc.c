/* glibc.c - reach the functions of glibc that we hide and that have no second name. */
#include "preload/glibc.h"

#include "base/diag.h"
#include "preload/libc-table.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum function {
	USABLE_SIZE,
	TRIM,
	FORK,
	REGISTER_ATFORK,
	START_MAIN,
	MADVISE,
	MMAP,
	SHMAT,
	MALLINFO,
	FUNCTION_COUNT
};

static _Atomic(void *) found[FUNCTION_COUNT];
static _Atomic int redirection_error;

static void *look_up(enum function function)
{
	static const char *const names[] = {
		"malloc_usable_size", "malloc_trim", "fork", "__register_atfork",
		"__libc_start_main",  "madvise",     "mmap", "shmat",
		PIN_MALLINFO_NAME
	};

	_Static_assert(PIN_COUNT_OF(names) == FUNCTION_COUNT, "each has a name");
	if (!pin_load(&found[function]))
		pin_store(&found[function], pin_find_next(names[function]));
	void *address = pin_load(&found[function]);

	if (!address)
		pin_fatal("the C library has no %s; the malloc replacement needs glibc",
			  names[function]);
	return address;
}

void pin_glibc_set_up(void)
{
	static atomic_bool has_redirected;

	/* glibc sets its heap up on first use and under no lock.  It ignores this parameter, and
	 * unlike an allocation the call takes no memory. */
	mallopt(M_NLBLKS, 0);
	/* It learns where the break is only now, which UCX takes for granted in testing its hooks.
	 */
	sbrk(0);
	/* First, while the table still leads to glibc's. */
	for (enum function function = 0; function < FUNCTION_COUNT; function++)
		look_up(function);
	if (!atomic_exchange(&has_redirected, true))
		pin_store(&redirection_error, pin_redirect_family());
}

int pin_glibc_redirection_error(void)
{
	return pin_load(&redirection_error);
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

int pin_glibc_madvise(void *start, size_t size, int advice)
{
	return ((__typeof__(madvise) *)look_up(MADVISE))(start, size, advice);
}

void *pin_glibc_mmap(void *start, size_t size, int protection, int flags, int fd, off_t offset)
{
	return ((__typeof__(mmap) *)look_up(MMAP))(start, size, protection, flags, fd, offset);
}

void *pin_glibc_shmat(int id, const void *start, int flags)
{
	return ((void *(*)(int, const void *, int))look_up(SHMAT))(id, start, flags);
}

pin_mallinfo_t pin_glibc_mallinfo(void)
{
	return ((pin_mallinfo_t(*)(void))look_up(MALLINFO))();
}

bool pin_glibc_checks_alignment(void)
{
	return strverscmp(gnu_get_libc_version(), "2.38") >= 0;
}
