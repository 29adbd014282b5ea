/* stderr.c - tell the standard error from a file that has taken its number. */
#include "base/stderr.h"

#include "base/file.h"
#include "base/lock.h"

#include <sys/stat.h>
#include <unistd.h>

/* Written before any thread can write a message. */
static struct {
	bool is_known;
	bool is_binding;
	dev_t device;
	ino_t inode; /* 0 if there was none */
	char path[256];
} original;

static _Atomic int duplicate = -1;

int __cxa_thread_atexit_impl(void (*run)(void *), void *arg, void *library) __attribute__((weak));

void pin_stderr_remember(bool is_binding)
{
	struct stat file = { 0 };
	PIN_KEEP_ERRNO;

	original.is_binding |= is_binding;
	if (original.is_known)
		return;
	original.is_known = true;
	if (fstat(STDERR_FILENO, &file) != 0)
		return;
	original.device = file.st_dev;
	original.inode = file.st_ino;
	if (S_ISREG(file.st_mode) || S_ISCHR(file.st_mode))
		(void)!readlink("/proc/self/fd/2", original.path, sizeof(original.path) - 1);
}

static bool is_original(int fd)
{
	struct stat file;

	return fd >= 0 && fstat(fd, &file) == 0 && file.st_dev == original.device &&
	       file.st_ino == original.inode;
}

int pin_stderr(void)
{
	return !original.is_binding || is_original(STDERR_FILENO) || isatty(STDERR_FILENO)
		       ? STDERR_FILENO
		       : -1;
}

static void on_exit_begun(void *unused)
{
	(void)unused;
	if (is_original(STDERR_FILENO))
		pin_store(&duplicate, fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

/* exit runs the calling thread's destructors before any exit handler. */
void pin_stderr_keep_over_exit(void)
{
	if (__cxa_thread_atexit_impl && pin_thread_id() == getpid())
		__cxa_thread_atexit_impl(on_exit_begun, NULL, &original);
}

int pin_stderr_at_exit(void)
{
	if (is_original(STDERR_FILENO))
		return STDERR_FILENO;
	int fd = pin_load(&duplicate);

	if (fd < 0 && original.path[0])
		fd = pin_open(original.path, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK);
	return is_original(fd) ? fd : pin_stderr();
}
