/* glibc.c - reach the functions of glibc that we hide and that have no second name. */
#include "preload/glibc.h"

#include "base/diag.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>

static void *look_up(_Atomic(void *) *cached, const char *name)
{
	if (!pin_load(cached))
		pin_store(cached, dlsym(RTLD_NEXT, name));
	if (!pin_load(cached))
		pin_fatal("the C library has no %s; the malloc replacement needs glibc", name);
	return pin_load(cached);
}

size_t pin_glibc_usable_size(void *block)
{
	static _Atomic(void *) cached;
	size_t (*usable_size)(void *) = look_up(&cached, "malloc_usable_size");

	return usable_size(block);
}

int pin_glibc_trim(size_t pad)
{
	static _Atomic(void *) cached;
	int (*trim)(size_t) = look_up(&cached, "malloc_trim");

	return trim(pad);
}

pid_t pin_glibc_fork(void)
{
	static _Atomic(void *) cached;
	pid_t (*next_fork)(void) = look_up(&cached, "fork");

	return next_fork();
}

int pin_glibc_register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			      void *library)
{
	static _Atomic(void *) cached;
	__typeof__(pin_glibc_register_atfork) *install = look_up(&cached, "__register_atfork");

	return install(prepare, parent, child, library);
}

bool pin_glibc_checks_alignment(void)
{
	return strverscmp(gnu_get_libc_version(), "2.38") >= 0;
}
