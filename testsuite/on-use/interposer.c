/* interposer.c - another library that stands before the driver, as a profiler does.
 *
 * It finds the real function with RTLD_NEXT, or with BY_HANDLE from the driver's handle.  With
 * HOOKS_DLSYM it also hands out its own function through dlsym. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define NAME "cuMemcpyHtoDAsync_v2"

typedef int upload(unsigned long long to, const void *from, size_t size, void *stream);
upload cuMemcpyHtoDAsync_v2;

static int calls;

static void *look_up(void *library, const char *name)
{
#ifdef HOOKS_DLSYM
	void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
#else
	void *(*real)(void *, const char *) = dlsym;
#endif
	void *volatile address = real(library, name);

	return address;
}

static int count_and_upload(unsigned long long to, const void *from, size_t size, void *stream)
{
#ifdef BY_HANDLE
	upload *next = look_up(dlopen("libcuda.so.1", RTLD_NOW), NAME);
#else
	upload *next = look_up(RTLD_NEXT, NAME);
#endif

	__atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
	return next(to, from, size, stream);
}

upload cuMemcpyHtoDAsync_v2 __attribute__((alias("count_and_upload")));

#ifdef HOOKS_DLSYM
void *dlsym(void *library, const char *name)
{
	return strcmp(name, NAME) == 0 ? (void *)count_and_upload : look_up(library, name);
}
#endif

static __attribute__((destructor)) void report(void)
{
	if (calls > 0)
		fputs("the interposer has seen uploads\n", stderr);
}
