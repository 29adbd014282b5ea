/* fork.c - let a child join a driver that it starts itself, but never one that its parent had.
 *
 * The drivers are asked in a wrapper of fork, as their own fork handlers may lock them.  A child
 * that was made in another way, as by daemon, joins none whose library it has inherited. */
#include "api/frontend.h"
#include "preload/glibc.h"
#include "preload/notice.h"
#include "preload/route.h"
#include "preload/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

/* glibc exports these, the last from 2.32. */
void _IO_list_lock(void);
void _IO_list_unlock(void);
void _IO_list_resetlock(void);
extern char __libc_single_threaded __attribute__((weak));

/* For the fork under way. */
static PIN_TLS bool has_asked;
static PIN_TLS bool is_cuda_idle;
static PIN_TLS bool has_locked_stdio;

static bool is_cuda_inherited; /* and perhaps started, so that nobody here may ask it */

/* Not through the plugin, whose joining would keep the program's context alive. */
static bool ask_cuda_if_idle(void)
{
	enum { NOT_INITIALIZED = 3 };
	void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	int (*count_devices)(int *) = library ? dlsym(library, "cuDeviceGetCount") : NULL;
	int count;
	bool is_idle = count_devices && count_devices(&count) == NOT_INITIALIZED;

	if (library)
		dlclose(library);
	return is_idle;
}

static void ask_drivers(void)
{
	int saved = errno;

	if (pin_load(&pin_watch_due))
		pin_watch_act(NULL);
	pin_core.helper_before_fork();
	is_cuda_idle =
		pin_watch_has_seen(PIN_DRIVER_CUDA) && !is_cuda_inherited && ask_cuda_if_idle();
	has_asked = true;
	errno = saved;
}

static void forbid_unless(enum pin_driver driver, bool is_idle)
{
	if (pin_watch_has_seen(driver) && !is_idle)
		pin_core.targets_forbid(pin_driver_plugin(driver));
}

/* The core has by now acted on the helper's answer about HSA, on which HIP rests. */
static void resume_child(void)
{
	if (has_locked_stdio)
		_IO_list_resetlock();
	is_cuda_inherited = pin_watch_has_seen(PIN_DRIVER_CUDA) && !(has_asked && is_cuda_idle);
	forbid_unless(PIN_DRIVER_CUDA, !is_cuda_inherited);
	forbid_unless(PIN_DRIVER_HSA, has_asked);
	if (pin_watch_has_seen(PIN_DRIVER_HSA) &&
	    !pin_core.targets_may_join(pin_driver_plugin(PIN_DRIVER_HSA)))
		pin_core.targets_forbid(pin_driver_plugin(PIN_DRIVER_HIP));
	pin_notice_leave_to_parent();
	pin_watch_again();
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
	pin_core.install_fork_handlers();
	if (pin_watch_has_begun() && !pin_watch_is_off() && !pin_is_interrupted())
		ask_drivers();
	pid_t child = pin_glibc_fork();

	has_asked = false;
	return child;
}

PIN_EXPORT __typeof__(pin_glibc_register_atfork) __register_atfork;

/* What pthread_atfork calls.  A preloaded library's constructor runs late, but the core's handlers
 * must be the oldest: then they lock last and unlock first, and all others may call malloc. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *library)
{
	static atomic_bool has_own;

	pin_core.install_fork_handlers();
	/* glibc may allocate under its lock of the handlers, which a fork takes again after ours.
	 */
	pin_route_is_closed = true;
	int code = pin_glibc_register_atfork(prepare, parent, child, library);

	if (!atomic_exchange(&has_own, true)) /* those were the core's */
		pin_glibc_register_atfork(lock_stdio, unlock_stdio, resume_child, NULL);
	pin_route_is_closed = false;
	return code;
}
