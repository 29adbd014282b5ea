/* process.c - wrap the calls by which a process begins, forks and ends.
 *
 * A child may join a driver that it starts itself, but never one that its parent had.  The drivers
 * are asked in a wrapper of fork, as their own fork handlers may lock them.  A child that was made
 * in another way, as by daemon, joins none whose library it has inherited. */
#include "preload/drivers.h"
#include "preload/glibc.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc exports these, the last from 2.32. */
void _IO_list_lock(void);
void _IO_list_unlock(void);
void _IO_list_resetlock(void);
extern char __libc_single_threaded __attribute__((weak));

/* For the fork under way. */
static PIN_TLS unsigned int idle_drivers;
static PIN_TLS bool has_locked_stdio;

/* The process whose memory this is, which a child of vfork is not.  It is 0 until the libraries
 * that the program was started with have been constructed; no driver may be called before. */
static _Atomic pid_t own_process;

PIN_EXPORT __typeof__(pin_glibc_start_main) __libc_start_main;

/* The first sign that the loader has run every library's constructors.  It holds no lock over
 * those, so another thread's dlopen does not wait for them, as it does for a later library's. */
int __libc_start_main(void *entry, int argc, char **argv, void *init, void *fini, void *loader_fini,
		      void *stack_end)
{
	atomic_store(&own_process, getpid());
	pin_malloc_tell(PIN_PROCESS_BEGINS, NULL);
	return pin_glibc_start_main(entry, argc, argv, init, fini, loader_fini, stack_end);
}

static void resume_child(void)
{
	if (has_locked_stdio)
		_IO_list_resetlock();
	pin_drivers_inherit(idle_drivers);
	if (!pin_load(&own_process))
		return;
	pin_store(&own_process, getpid());
	pin_malloc_tell(PIN_PROCESS_FORKED, NULL);
}

/* stdio calls malloc under its locks, and fork takes the lock of its list after the handlers have
 * taken ours.  So take that first.  Like glibc, leave it alone in a process with one thread, whose
 * signal handlers may fork. */
static void lock_stdio(void)
{
	has_locked_stdio =
		!(&__libc_single_threaded && __libc_single_threaded) && !pin_is_interrupted();
	if (has_locked_stdio)
		_IO_list_lock();
}

static void unlock_stdio(void)
{
	if (has_locked_stdio)
		_IO_list_unlock();
}

PIN_EXPORT pid_t fork(void)
{
	pin_malloc_tell(PIN_PROCESS_MAY_FORK, NULL);
	if (atomic_load(&own_process) && !pin_is_interrupted())
		idle_drivers = pin_drivers_find_idle();
	pid_t child = pin_glibc_fork();

	idle_drivers = 0;
	return child;
}

PIN_EXPORT __typeof__(pin_glibc_register_atfork) __register_atfork;

/* What pthread_atfork calls.  A preloaded library's constructor runs late, but the core's handlers
 * must be the oldest: then they lock last and unlock first, and all others may call malloc. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *library)
{
	static atomic_bool has_own;

	pin_malloc_tell(PIN_PROCESS_MAY_FORK, NULL);
	/* glibc may allocate under its lock of the handlers, which a fork takes again after ours.
	 */
	pin_is_closed = true;
	int code = pin_glibc_register_atfork(prepare, parent, child, library);

	if (!atomic_exchange(&has_own, true)) /* those were the core's */
		pin_glibc_register_atfork(lock_stdio, unlock_stdio, resume_child, NULL);
	pin_is_closed = false;
	return code;
}

static __attribute__((destructor)) void on_unload(void)
{
	pin_drivers_report();
}

/* dash, and so many a script, ends like this. */
PIN_EXPORT void _exit(int status)
{
	if (pin_load(&own_process) == getpid())
		pin_drivers_report();
	pin_malloc_tell(PIN_PROCESS_QUITS, NULL);
	for (;;)
		syscall(SYS_exit_group, status);
}

PIN_EXPORT void _Exit(int status)
{
	_exit(status);
}
