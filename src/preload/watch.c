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

_Atomic unsigned int pin_watch_due;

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

/* Not dl_iterate_phdr: its lock may be held by a thread that waits for malloc's caller.  The
 * list is still during start-up, and while the loader, which guards it, is our caller. */
void pin_watch_scan(void)
{
	unsigned int found = 0;

	for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
		const char *name = basename(library->l_name ?: "");

		for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
			if (strncmp(name, drivers[i].library, strlen(drivers[i].library)) == 0)
				found |= 1U << i;
	}
	found &= ~atomic_fetch_or(&seen, found);
	if (!found)
		return;
	atomic_fetch_or(&pin_watch_due, found);
	/* So that this thread's very next call tells the helper. */
	pin_close_shortcut();
}

void pin_watch_scan_for_loader(const void *caller)
{
	if (is_in_loader(caller))
		pin_watch_scan();
}

void pin_watch_tell_helper(const void *caller)
{
	unsigned int due = is_in_loader(caller) ? 0 : atomic_exchange(&pin_watch_due, 0);

	if (pin_slice_is(pin_slice_of(pin_settings()->plugins), "none"))
		return;
	for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
		if (due >> i & 1)
			pin_helper_watch(drivers[i].plugin);
}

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
		pin_watch_tell_helper(NULL);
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
