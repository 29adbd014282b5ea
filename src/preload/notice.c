/* notice.c - warn, once for each, that CUDA's or HIP's copies of the heap stay pageable.
 *
 * A program that may yet ask for its heap to be registered is judged when it exits. */
#include "preload/notice.h"

#include "api/frontend.h"
#include "preload/watch.h"

#include <string.h>

static struct runtime {
	enum pin_driver driver;
	const char *name;
	atomic_bool is_settled;
} runtimes[] = { { PIN_DRIVER_CUDA, "CUDA", false }, { PIN_DRIVER_HIP, "HIP", false } };

/* The executable comes first in the loader's list, and its strings name what it imports. */
static bool program_imports(const char *function)
{
	const struct link_map *program = _r_debug.r_map;
	uintptr_t strings = 0;
	size_t size = 0;

	for (const ElfW(Dyn) *entry = program->l_ld; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_STRTAB)
			strings = entry->d_un.d_ptr;
		else if (entry->d_tag == DT_STRSZ)
			size = entry->d_un.d_val;
	}
	/* The loader relocates the entry only where it is writable. */
	if (strings < program->l_addr)
		strings += program->l_addr;
	return strings && memmem((const char *)strings, size, function, strlen(function) + 1);
}

static void judge(struct runtime *runtime)
{
	if (!pin_watch_has_seen(runtime->driver) || atomic_exchange(&runtime->is_settled, true))
		return;
	if (!pin_load(pin_core.is_heap_requested) ||
	    !pin_core.target_exists(pin_driver_plugin(runtime->driver)))
		pin_warn("%s is not told of malloc's memory, as that could change this program's "
			 "results, so its copies stay pageable; %stake buffers from "
			 "pin_alloc, or call pin_wait_registered after choosing a device if the "
			 "program waits for its "
			 "asynchronous copies",
			 runtime->name,
			 runtime->driver == PIN_DRIVER_CUDA ? "try `pinalloc run --on-use`, " : "");
}

static void judge_all(void)
{
	for (size_t i = 0; i < PIN_COUNT_OF(runtimes); i++)
		judge(&runtimes[i]);
}

void pin_notice_drivers(void)
{
	if (!pin_load(pin_core.is_heap_requested) && !program_imports("pin_wait_registered"))
		judge_all();
}

static __attribute__((destructor)) void on_unload(void)
{
	if (!pin_watch_is_off())
		judge_all();
}

void pin_notice_leave_to_parent(void)
{
	for (size_t i = 0; i < PIN_COUNT_OF(runtimes); i++)
		if (pin_watch_has_seen(runtimes[i].driver))
			pin_store(&runtimes[i].is_settled, true);
}
