/* drivers.c - look for the drivers in the loader's list, and ask them whether they have started. */
#include "preload/drivers.h"

#include "base/settings.h"

#include <dlfcn.h>
#include <string.h>

static const struct {
	const char *library;
	const char *plugin;
} drivers[] = { [PIN_DRIVER_CUDA] = { "libcuda.so", "cuda" },
		[PIN_DRIVER_HSA] = { "libhsa-runtime64.so", "hsa" },
		[PIN_DRIVER_HIP] = { "libamdhip64.so", "hip" } };

PIN_TLS bool pin_has_loaded_a_library;

/* Each has a bit for each driver. */
static _Atomic unsigned int loaded;
static _Atomic unsigned int forbidden; /* perhaps started by an ancestor, so not even to be asked */
static _Atomic unsigned int reported;  /* or left to the parent, which had loaded it */

/* Not dl_iterate_phdr: its lock may be held by a thread that waits for malloc's caller.  The
 * list is still during start-up, and while the loader, which guards it, is our caller. */
void pin_drivers_scan(void)
{
	for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
		const char *name = basename(library->l_name ?: "");

		for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
			if (strncmp(name, drivers[i].library, strlen(drivers[i].library)) == 0)
				atomic_fetch_or(&loaded, 1U << i);
	}
	if (atomic_load(&loaded) >> PIN_DRIVER_HSA & 1)
		pin_malloc_tell(PIN_PROCESS_LOADS_HSA, NULL);
}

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

void pin_drivers_scan_for_loader(const void *caller)
{
	if (!is_in_loader(caller))
		return;
	pin_has_loaded_a_library = true;
	pin_drivers_scan();
}

static bool may_any_get_the_heap(void)
{
	return !PIN_IS_ON_USE && !pin_settings()->has_no_plugins;
}

static bool is_cuda_idle(void *library)
{
	enum { NOT_INITIALIZED = 3 };
	int (*count_devices)(int *) = dlsym(library, "cuDeviceGetCount");
	int count;

	return count_devices && count_devices(&count) == NOT_INITIALIZED;
}

static bool is_hsa_idle(void *library)
{
	enum { MAJOR_VERSION = 0, NOT_INITIALIZED = 0x100b };
	int (*get_info)(int, void *) = dlsym(library, "hsa_system_get_info");
	uint16_t version;

	return get_info && get_info(MAJOR_VERSION, &version) == NOT_INITIALIZED;
}

/* Not through the plugin, whose joining would keep the program's driver alive. */
static unsigned int ask(enum pin_driver driver, const char *soname, bool (*is_idle)(void *))
{
	bool may_ask = (atomic_load(&loaded) & ~pin_load(&forbidden)) >> driver & 1;
	void *library = may_ask ? dlopen(soname, RTLD_LAZY | RTLD_NOLOAD) : NULL;

	if (!library)
		return 0;
	unsigned int answer = (unsigned int)is_idle(library) << driver;

	dlclose(library);
	return answer;
}

/* HIP rests on HSA. */
unsigned int pin_drivers_find_idle(void)
{
	if (!atomic_load(&loaded) || !may_any_get_the_heap())
		return 0;
	PIN_KEEP_ERRNO;
	unsigned int hsa = ask(PIN_DRIVER_HSA, "libhsa-runtime64.so.1", is_hsa_idle);

	return ask(PIN_DRIVER_CUDA, "libcuda.so.1", is_cuda_idle) | hsa |
	       (hsa ? 1U << PIN_DRIVER_HIP : 0);
}

void pin_drivers_inherit(unsigned int idle)
{
	unsigned int started = pin_load(&loaded) & ~idle;

	if (started >> PIN_DRIVER_HSA & 1)
		started |= 1U << PIN_DRIVER_HIP;
	pin_store(&forbidden, started);
	pin_store(&reported, pin_load(&loaded));
	for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
		if (started >> i & 1)
			pin_malloc_tell(PIN_PROCESS_INHERITED, drivers[i].plugin);
}

/* HSA has no copy of pageable memory, so there is nothing to say of it. */
void pin_drivers_report(void)
{
	unsigned int due = atomic_load(&loaded) & ~(1U << PIN_DRIVER_HSA);

	due &= ~atomic_fetch_or(&reported, due);
	for (size_t i = 0; i < PIN_COUNT_OF(drivers); i++)
		if (due >> i & 1 && may_any_get_the_heap())
			pin_malloc_tell(PIN_PROCESS_ENDS_BESIDE, drivers[i].plugin);
}
