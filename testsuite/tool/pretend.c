/* pretend.c - a library to preload, which shows the command a machine that a test cannot set up:
 * the user is not root, every file has capabilities, and each node's CPUs are in $TEST_CPUS. */
#include <dlfcn.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT uid_t getuid(void)
{
	return 1000;
}

EXPORT ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
	__typeof__(getxattr) *real = dlsym(RTLD_NEXT, "getxattr");

	if (size == 0 && strcmp(name, "security.capability") == 0)
		return XATTR_CAPS_SZ;
	return real(path, name, value, size);
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
	__typeof__(fopen) *real = dlsym(RTLD_NEXT, "fopen");
	char *cpus = getenv("TEST_CPUS");

	if (cpus && strstr(path, "/cpulist"))
		return fmemopen(cpus, strlen(cpus), "r");
	return real(path, mode);
}
