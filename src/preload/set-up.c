/* set-up.c - describe glibc's heap to libpinalloc.so, and check that our malloc is the one in use.
 */
#include "preload/set-up.h"

#include "base/diag.h"
#include "base/error.h"
#include "preload/drivers.h"
#include "preload/glibc.h"
#include "preload/hooks.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

atomic_bool pin_is_set_up;
_Atomic size_t pin_least_size;
PIN_TLS bool pin_is_closed;

static atomic_bool is_constructed;

void *pin_ask_glibc(size_t alignment, size_t size, bool wants_zero)
{
	if (wants_zero)
		return __libc_calloc(1, size);
	return alignment > PIN_LEAST_ALIGNMENT ? __libc_memalign(alignment, size)
					       : __libc_malloc(size);
}

static void *resize_glibcs(void *block, size_t size)
{
	return __libc_realloc(pin_leaving(block), size);
}

static void free_glibcs(void *block)
{
	__libc_free(pin_leaving(block));
}

static const struct pin_front_end front_end = {
	.allocate = pin_ask_glibc,
	.reallocate = resize_glibcs,
	.free = free_glibcs,
	.usable_size = pin_glibc_usable_size,
#if PIN_IS_ON_USE
	.pins_on_use = true,
	.decay = pin_decay_on_use,
	.summarize = pin_summarize_on_use,
#endif
};

/* The loader can call malloc before libc has the environment that holds our settings, and before
 * thread-local data has its initial values. */
bool pin_set_up(void)
{
	size_t least_size;
	PIN_KEEP_ERRNO;

	if (!pin_malloc_shortcut.cache || (!environ && !pin_load(&is_constructed)))
		return false;
	pin_glibc_set_up();
	pin_store(&pin_first_munmap, (uintptr_t)munmap);
	pin_drivers_scan();
	if (!pin_malloc_set_up(&front_end, &least_size))
		return false;
	pin_store(&pin_least_size, least_size);
	atomic_store_explicit(&pin_is_set_up, true, memory_order_release);
	return true;
}

/* The address of a function that an executable merely uses can lie in the executable too. */
static void warn_if_hidden(void)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info ours;
	Dl_info winner;

	if (dladdr(&is_constructed, &ours) &&
	    dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &winner, (void **)&symbol, RTLD_DL_SYMENT) &&
	    winner.dli_fbase != ours.dli_fbase && symbol && symbol->st_shndx != SHN_UNDEF)
		pin_warn("the malloc of %s comes before ours, so its blocks are not pinned; "
			 "build without it, or put pinalloc first in LD_PRELOAD",
			 winner.dli_fname);
}

static __attribute__((constructor)) void on_load(void)
{
	pin_store(&is_constructed, true);
	pin_malloc_tell(PIN_PROCESS_LOADED, NULL);
	pin_set_up();
	warn_if_hidden();
	if (pin_glibc_redirection_error())
		pin_warn("cannot have libc's own malloc and free lead to ours: mprotect: %s; a "
			 "module "
			 "that is loaded with RTLD_DEEPBIND will crash if it frees one of our "
			 "blocks",
			 strerror(pin_glibc_redirection_error()));
}
