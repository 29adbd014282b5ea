/* refuse.c - a library to preload, in which the function that TEST_REFUSE names always fails. */
#undef _FORTIFY_SOURCE /* it defines some of these functions inline */

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static bool is_refused(const char *name)
{
	const char *chosen = getenv("TEST_REFUSE");

	if (!chosen || strcmp(chosen, name) != 0)
		return false;
	if (getenv("TEST_REFUSE_KILLS"))
		raise(SIGKILL);
	errno = EPERM;
	return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define REFUSE(type, name, failure, parameters, arguments)             \
	__attribute__((visibility("default"))) type name parameters    \
	{                                                              \
		__typeof__(name) *real = dlsym(RTLD_NEXT, #name);      \
                                                                       \
		return is_refused(#name) ? (failure) : real arguments; \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

REFUSE(int, access, -1, (const char *path, int mode), (path, mode))
REFUSE(pid_t, fork, -1, (void), ())
REFUSE(FILE *, fopen, NULL, (const char *path, const char *mode), (path, mode))
REFUSE(void *, mmap, flags &MAP_SHARED ? real(hint, size, rights, flags, fd, at) : MAP_FAILED,
       (void *hint, size_t size, int rights, int flags, int fd, off_t at),
       (hint, size, rights, flags, fd, at))
REFUSE(ssize_t, pread, -1, (int fd, void *data, size_t size, off_t at), (fd, data, size, at))
REFUSE(int, pthread_create, EPERM,
       (pthread_t * thread, const pthread_attr_t *attributes, void *(*body)(void *), void *arg),
       (thread, attributes, body, arg))
REFUSE(int, dladdr, 0, (const void *address, Dl_info *info), (address, info))
REFUSE(int, sched_getaffinity, -1, (pid_t task, size_t size, cpu_set_t *cpus), (task, size, cpus))
REFUSE(int, sched_setaffinity, -1, (pid_t task, size_t size, const cpu_set_t *cpus),
       (task, size, cpus))
REFUSE(int, setenv, -1, (const char *name, const char *value, int replace), (name, value, replace))
REFUSE(int, setrlimit, -1, (__rlimit_resource_t kind, const struct rlimit *limit), (kind, limit))
REFUSE(int, vasprintf, -1, (char **text, const char *format, va_list args), (text, format, args))

/* What a program calls instead under _FORTIFY_SOURCE. */
int __vasprintf_chk(char **text, int level, const char *format, va_list args);

__attribute__((visibility("default"))) int __vasprintf_chk(char **text, int level,
							   const char *format, va_list args)
{
	(void)level;
	return vasprintf(text, format, args);
}
