/* fork.c - let a child join a driver that it starts itself, but never one that its parent had.
 *
 * The drivers are asked in a wrapper of fork, as their own fork handlers may lock them.  A child
 * that was made in another way, as by daemon, joins none whose library it has inherited. */
#include "api/frontend.h"
#include "preload/glibc.h"
#include "preload/notice.h"
#include "preload/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

/* For the fork under way. */
static PIN_TLS bool has_asked;
static PIN_TLS bool is_cuda_idle;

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
	is_cuda_inherited = pin_watch_has_seen(PIN_DRIVER_CUDA) && !(has_asked && is_cuda_idle);
	forbid_unless(PIN_DRIVER_CUDA, !is_cuda_inherited);
	forbid_unless(PIN_DRIVER_HSA, has_asked);
	if (pin_watch_has_seen(PIN_DRIVER_HSA) &&
	    !pin_core.targets_may_join(pin_driver_plugin(PIN_DRIVER_HSA)))
		pin_core.targets_forbid(pin_driver_plugin(PIN_DRIVER_HIP));
	pin_notice_leave_to_parent();
	pin_watch_again();
}

static __attribute__((constructor)) void guard_fork(void)
{
	static atomic_bool is_guarded;

	pin_core.install_fork_handlers();
	if (!atomic_exchange(&is_guarded, true))
		pin_glibc_register_atfork(NULL, NULL, resume_child, NULL);
}

PIN_EXPORT pid_t fork(void)
{
	guard_fork();
	if (pin_watch_has_begun() && !pin_watch_is_off())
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
	pin_core.install_fork_handlers();
	return pin_glibc_register_atfork(prepare, parent, child, library);
}
