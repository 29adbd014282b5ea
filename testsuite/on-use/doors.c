/* doors.c - print whether a program can find the driver's functions, in each of its ways. */
#include <dlfcn.h>
#include <stdio.h>

int cuMemFreeHost(void *memory) __attribute__((weak));
int look(void);

#ifdef LINKS_TO_UNKNOWN
int cuMemcpyOfTomorrowAsync(void);
int (*const unknown)(void) = cuMemcpyOfTomorrowAsync;
#endif

static int finds(void *library, const char *name)
{
	void *address = dlsym(library, name);

	return address ? !dlerror() : !dlerror() * 9;
}

int look(void)
{
	return printf("%d %d %d %d %d ", cuMemFreeHost != NULL, finds(RTLD_DEFAULT, "cuMemcpy"),
		      finds(RTLD_NEXT, "cuMemcpy"),
		      finds(dlopen(NULL, RTLD_NOW), "cuGetProcAddress"), finds(RTLD_NEXT, "puts"));
}

/* Then the same from each module. */
int main(int argc, char **argv)
{
	look();
	for (int i = 1; i < argc; i++)
		((int (*)(void))dlsym(dlopen(argv[i], RTLD_NOW), "look"))();
	return 0;
}
