/* watch.c - look for driver libraries.  The helper thread waits for HSA to be started; of the
 * others, which get the heap only on request, the user is told. */
#include "preload/watch.h"

#include "api/frontend.h"
#include "preload/glibc.h"
#include "preload/notice.h"

#include <string.h>

static const struct {
	const char *library;
	const char *plugin;
} drivers[] = { [PIN_DRIVER_CUDA] = { "libcuda.so", "cuda" },
		[PIN_DRIVER_HSA] = { "libhsa-runtime64.so", "hsa" },
		[PIN_DRIVER_HIP] = { "libamdhip64.so", "hip" } };

#define DUE_FOR_DECAY (1U << PIN_DRIVER_COUNT)

_Atomic unsigned int pin_watch_due;
PIN_TLS bool pin_watch_has_loaded;

/* Each side writes its own and then reads the other, so a driver is due at least once. */
static _Atomic unsigned int seen; /* a bit for each driver */
static atomic_bool has_begun;

const char *pin_driver_plugin(enum pin_driver driver)
{
	return drivers[driver].plugin;
}

bool pin_watch_has_seen(enum pin_driver driver)
{
	return atomic_load(&seen) >> driver & 1;
}

bool pin_watch_has_begun(void)
{
	return atomic_load(&has_begun);
}

bool pin_watch_is_off(void)
{
	return PIN_IS_ON_USE || pin_settings()->has_no_plugins;
}

/* A timed decay needs the helper, which can be started only where a watch can. */
static unsigned int due_for_decay(void)
{
	return pin_settings()->decay.is_timed ? DUE_FOR_DECAY : 0;
}

static void make_due(unsigned int found)
{
	if (!found || !pin_watch_has_begun())
		return;
	atomic_fetch_or(&pin_watch_due, found);
	/* So that this thread's very next call acts. */
	pin_close_shortcut();
}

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
	if (found >> PIN_DRIVER_HSA & 1)
		pin_core.regions_expect_lead();
	make_due(found & ~atomic_fetch_or(&seen, found));
}

void pin_watch_scan_for_loader(const void *caller)
{
	if (!is_in_loader(caller))
		return;
	pin_watch_has_loaded = true;
	pin_watch_scan();
}

void pin_watch_act(const void *caller)
{
	unsigned int due = is_in_loader(caller) ? 0 : atomic_exchange(&pin_watch_due, 0);

	if (due & DUE_FOR_DECAY)
		pin_core.helper_watch(NULL);
	if (!(due & ~DUE_FOR_DECAY) || pin_watch_is_off())
		return;
	if (due >> PIN_DRIVER_HSA & 1)
		pin_core.helper_watch(drivers[PIN_DRIVER_HSA].plugin);
	pin_notice_drivers();
}

void pin_watch_again(void)
{
	bool is_due = pin_watch_has_seen(PIN_DRIVER_HSA) &&
		      pin_core.targets_may_join(drivers[PIN_DRIVER_HSA].plugin);

	pin_store(&pin_watch_due, 0);
	make_due((unsigned int)is_due << PIN_DRIVER_HSA | due_for_decay());
}

PIN_EXPORT __typeof__(pin_glibc_start_main) __libc_start_main;

/* The first sign that the loader has run every library's constructors.  It holds no lock over
 * those, so another thread's dlopen does not wait for them, as it does for a later library's. */
int __libc_start_main(void *entry, int argc, char **argv, void *init, void *fini, void *loader_fini,
		      void *stack_end)
{
	atomic_store(&has_begun, true);
	make_due(atomic_load(&seen) | due_for_decay());
	return pin_glibc_start_main(entry, argc, argv, init, fini, loader_fini, stack_end);
}
