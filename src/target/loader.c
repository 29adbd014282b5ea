/* loader.c - find out whether the loader's lock is free, without waiting for it for good.
 *
 * dlopen keeps the lock while it runs constructors, and a constructor may wait for a thread that
 * asks us for memory, as one with an OpenMP region does.  The lock cannot be tried.  So a scout
 * thread takes it, and the caller waits for the scout, which it can stop doing. */
#include "target/loader.h"

#include "base/settings.h"
#include "base/wait.h"
#include "target/thread.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <unwind.h>

extern char __libc_single_threaded __attribute__((weak)); /* from glibc 2.32 */

/* How many libraries had been loaded when the lock was last seen free.  Their constructors have
 * ended.  These publish no other data. */
static _Atomic uint64_t settled_loads;
static _Atomic uint64_t scout_began; /* 0 while there is no scout */
static _Atomic uint32_t scouts_ended;

/* dl_iterate_phdr takes another lock, which is not kept over constructors. */
static int note_loads(struct dl_phdr_info *module, size_t size, void *loads)
{
	(void)size;
	*(uint64_t *)loads = module->dlpi_adds;
	return 1;
}

static uint64_t count_loads(void)
{
	uint64_t loads = 0;

	dl_iterate_phdr(note_loads, &loads);
	return loads;
}

static int is_loader_around(struct dl_phdr_info *module, size_t size, void *address)
{
	(void)size;
	for (int i = 0; module->dlpi_addr == getauxval(AT_BASE) && i < module->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return 1;
	}
	return 0;
}

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *is_found)
{
	*(bool *)is_found = dl_iterate_phdr(is_loader_around, (void *)_Unwind_GetIP(frame));
	return *(bool *)is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* Then the lock is this thread's own, and it may take it again. */
static bool is_called_by_loader(void)
{
	bool is_found = false;

	_Unwind_Backtrace(look_at_frame, &is_found);
	return is_found;
}

static void *scout(void *unused)
{
	uint64_t loads = count_loads();
	Dl_info self;

	/* The cheapest call that takes the lock. */
	dladdr(&settled_loads, &self);
	atomic_store(&settled_loads, loads);
	atomic_store(&scout_began, 0);
	atomic_fetch_add(&scouts_ended, 1);
	pin_wake_all(&scouts_ended);
	return unused;
}

/* Returns the time at which the scout that is out began.  Where no thread can be made, the caller
 * is the scout. */
static uint64_t send_scout(void)
{
	uint64_t now = pin_now();
	uint64_t earlier = 0;
	pthread_t thread;

	if (!atomic_compare_exchange_strong(&scout_began, &earlier, now))
		return earlier;
	if (pin_settings()->threads && pin_start_thread(&thread, NULL, scout, NULL))
		pthread_detach(thread);
	else
		scout(NULL);
	return now;
}

bool pin_await_loader(uint64_t patience)
{
	uint32_t ended = atomic_load(&scouts_ended);

	if ((&__libc_single_threaded && __libc_single_threaded) ||
	    count_loads() == atomic_load(&settled_loads) || is_called_by_loader())
		return true;
	return pin_wait_while(&scouts_ended, ended, send_scout() + patience);
}

static int is_named(struct dl_phdr_info *module, size_t size, void *arg)
{
	const struct pin_slice *prefix = arg;
	const char *slash = strrchr(module->dlpi_name, '/');

	(void)size;
	return strncmp(slash ? slash + 1 : module->dlpi_name, prefix->start, prefix->length) == 0;
}

bool pin_is_library_loaded(struct pin_slice prefix)
{
	return dl_iterate_phdr(is_named, &prefix);
}

void pin_loader_reset_in_child(void)
{
	atomic_store(&scout_began, 0);
}
