/* watch.c - look for driver libraries, and hand them to the helper thread. */
#include "preload/watch.h"

#include "api/frontend.h"
#include "heap/helper.h"
#include "preload/glibc.h"

#include <string.h>
#include <unistd.h>

static const struct driver {
	const char *library;
	const char *plugin;
} drivers[] = { { "libcuda.so", "cuda" }, { "libhsa-runtime64.so", "hsa" } };

_Atomic unsigned int pin_watch_due = PIN_WATCH_SCAN;

static _Atomic unsigned int seen; /* a bit for each driver */

/* In the middle of a dlopen, the loader is in no state to make a thread. */
static bool is_in_loader(const void *address)
{
	const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)_r_debug.r_ldbase;
	uintptr_t offset = (uintptr_t)address - (uintptr_t)header;

	if (!header)
		return false;
	const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);

	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD &&
		    offset - segments[i].p_vaddr < segments[i].p_memsz)
			return true;
	return false;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *found)
{
	const char *name = basename(library->dlpi_name);

	(void)size;
	for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
		if (strncmp(name, drivers[i].library, strlen(drivers[i].library)) == 0)
			*(unsigned int *)found |= 1U << i;
	return 0;
}

static void watch(unsigned int found)
{
	if (!found || pin_slice_is(pin_slice_of(pin_settings()->plugins), "none"))
		return;
	for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
		if (found >> i & 1)
			pin_helper_watch(drivers[i].plugin);
}

void pin_watch_look(const void *caller)
{
	unsigned int found = 0;

	if (is_in_loader(caller))
		return;
	unsigned int due = atomic_exchange(&pin_watch_due, 0);

	if (due & PIN_WATCH_SCAN)
		dl_iterate_phdr(note_library, &found);
	watch((due & ~PIN_WATCH_SCAN) | (found & ~atomic_fetch_or(&seen, found)));
}

/* No scan: the lock on the loader's list may have died with another thread. */
static void watch_again_in_child(void)
{
	unsigned int again = 0;

	for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
		if ((pin_load(&seen) >> i & 1) && pin_targets_may_join(drivers[i].plugin))
			again |= 1U << i;
	pin_store(&pin_watch_due, again);
}

PIN_EXPORT pid_t fork(void)
{
	pin_guard_fork();
	if (pin_load(&pin_watch_due))
		pin_watch_look(NULL);
	pin_helper_before_fork();
	pid_t child = pin_glibc_fork();

	if (child == 0)
		watch_again_in_child();
	return child;
}

PIN_EXPORT __typeof__(pin_glibc_register_atfork) __register_atfork;

/* What pthread_atfork calls.  A preloaded library's constructor runs late, but our handlers must
 * be the oldest: then they lock last and unlock first, and all others may call malloc. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *library)
{
	pin_guard_fork();
	return pin_glibc_register_atfork(prepare, parent, child, library);
}
