/* route.c - serve requests from malloc's pool while it can, and otherwise from glibc. */
#include "preload/route.h"

#include "api/frontend.h"
#include "preload/glibc.h"
#include "preload/hooks.h"
#include "preload/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { KEY_TABLE_SIZE = 512 };

PIN_TLS bool pin_route_is_closed;

static atomic_bool is_set_up;
static _Atomic size_t min_size; /* stored before is_set_up */
static atomic_bool is_constructed;

/* A block that is pinned on use takes a region, which a small one is not worth. */
static size_t smallest_request(void)
{
	const struct pin_size_setting *setting = &pin_settings()->min_size;

	if (!PIN_IS_ON_USE)
		return setting->bytes;
	return setting->is_set ? pin_max(setting->bytes, 2 * PIN_SMALL_MOST) : PIN_MIB;
}

/* The loader can call malloc before libc has the environment that holds our settings, and before
 * thread-local data has its initial values. */
static PIN_COLD bool set_up(void)
{
	static const struct pin_other_heap glibc = { pin_glibc_usable_size, pin_route_free };

	if (!pin_own_thread || (!environ && !pin_load(&is_constructed)))
		return false;
	pin_glibc_set_up();
	pin_store(&pin_first_munmap, (uintptr_t)munmap);
	pin_store(pin_core.other_heap, &glibc);
	pin_watch_scan();
	pin_store(&min_size, smallest_request());
	bool has_pool = pin_malloc_set_up(PIN_IS_ON_USE ? PIN_KIND_ON_USE : PIN_KIND_MALLOC);

	atomic_store_explicit(&is_set_up, has_pool, memory_order_release);
	return has_pool;
}

/* The address of a function that an executable merely uses can lie in the executable too. */
static void warn_if_hidden(void)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info ours;
	Dl_info winner;

	if (dladdr(&is_set_up, &ours) &&
	    dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &winner, (void **)&symbol, RTLD_DL_SYMENT) &&
	    winner.dli_fbase != ours.dli_fbase && symbol && symbol->st_shndx != SHN_UNDEF)
		pin_warn("the malloc of %s comes before ours, so its blocks are not pinned; "
			 "build without it, or put pinalloc first in LD_PRELOAD",
			 winner.dli_fname);
}

static __attribute__((constructor)) void on_load(void)
{
	pin_store(&is_constructed, true);
	pin_core.enter_as_guest();
	pin_glibc_look_up();
	set_up();
	warn_if_hidden();
}

/* False if the request is glibc's by right, which is no downgrade. */
PIN_INLINE bool is_ours(size_t size, const void *caller)
{
	if (unlikely(!(atomic_load_explicit(&is_set_up, memory_order_acquire) || set_up()) ||
		     pin_is_helper || pin_is_interrupted() || pin_route_is_closed))
		return false;
	if (unlikely(pin_load(&pin_watch_due)))
		pin_watch_act(caller);
	return size >= pin_load(&min_size) && likely(size <= PTRDIFF_MAX);
}

/* With a smallest size, or news of a driver, every call has to come by here. */
PIN_INLINE bool open_shortcut(void)
{
	if (pin_load(&min_size) > 0 || pin_load(&pin_watch_due))
		return false;
	struct pin_cache *cache = pin_own_thread->fast[PIN_POOL_MALLOC];

	if (likely(cache))
		pin_malloc_shortcut = (struct pin_shortcut){ PIN_SMALL_MOST + 1, cache };
	else
		pin_close_shortcut();
	return true;
}

PIN_INLINE void *take(size_t alignment, size_t size, unsigned int flags)
{
	void *block = NULL;

	if (size <= PIN_SMALL_MOST && !open_shortcut() && alignment == PIN_LEAST_ALIGNMENT)
		block = pin_cache_try_alloc(PIN_POOL_MALLOC, size, PIN_OWNER_MALLOC);
	if (block)
		return flags & PIN_MALLOC_ZEROED ? memset(block, 0, size) : block;
	return pin_malloc_take(size, 0, alignment, flags);
}

/* When address space is what has run out, our idle regions may be holding it. */
static PIN_COLD bool make_room_for_glibc(size_t size)
{
	errno = ENOMEM;
	return size < PIN_LARGEST && pin_load(&is_set_up) && pin_malloc_trim() > 0;
}

PIN_INLINE void *ask_glibc(size_t alignment, size_t size, bool wants_zero)
{
	if (wants_zero)
		return __libc_calloc(1, size);
	return alignment > PIN_LEAST_ALIGNMENT ? __libc_memalign(alignment, size)
					       : __libc_malloc(size);
}

PIN_INLINE void *allocate(size_t alignment, size_t size, unsigned int flags, const void *caller)
{
	bool wants_zero = flags & PIN_MALLOC_ZEROED;
	bool is_for_us = is_ours(size, caller);
	void *block = is_for_us ? take(alignment, size, flags) : NULL;

	if (likely(block))
		return block;
	if (is_for_us && pin_settings()->strict) {
		errno = ENOMEM;
		return NULL;
	}
	block = ask_glibc(alignment, size, wants_zero);
	return likely(block) || !make_room_for_glibc(size) ? block
							   : ask_glibc(alignment, size, wants_zero);
}

void *pin_route_malloc(size_t size, const void *caller)
{
	/* What is known to be glibc's goes there with as little in the way as can be. */
	void *block = size < pin_load(&min_size) && !pin_load(&pin_watch_due) ? __libc_malloc(size)
									      : NULL;

	return block ?: allocate(PIN_LEAST_ALIGNMENT, size, 0, caller);
}

/* This may be pthread_setspecific making a table, which would overwrite the one that we made for
 * it in setting up a thread cache. */
void *pin_route_calloc(size_t size, const void *caller)
{
	return allocate(PIN_LEAST_ALIGNMENT, size,
			PIN_MALLOC_ZEROED | (size == KEY_TABLE_SIZE ? PIN_MALLOC_IN_KEY_TABLE : 0),
			caller);
}

void *pin_route_memalign(size_t alignment, size_t size, const void *caller)
{
	return allocate(pin_max(alignment, PIN_LEAST_ALIGNMENT), size, 0, caller);
}

static void *move(void *old, size_t old_size, void *block, size_t size)
{
	if (block) {
		memcpy(block, old, pin_min(old_size, size));
		pin_route_free(old);
	}
	return block;
}

/* A block comes over only when it grows past PINALLOC_MIN_SIZE.  One that the budget sent to
 * glibc stays, or it could be copied back and forth at every step. */
static void *resize_glibcs(void *old, size_t size, const void *caller)
{
	size_t threshold = pin_load(&min_size);

	if (threshold > 0 && size >= threshold) {
		size_t old_size = pin_glibc_usable_size(old);

		/* glibc rounds up, by as much as a page. */
		if (old_size < threshold + pin_page_size() + PIN_LEAST_ALIGNMENT)
			return move(old, old_size, pin_route_malloc(size, caller), size);
	}
	void *block = __libc_realloc(pin_leaving(old), size);

	return likely(block) || !make_room_for_glibc(size) ? block : __libc_realloc(old, size);
}

/* A large block that must move to grow gets room to spare, so that growing by small steps takes
 * linear time: half as much again, or near a limit a sixteenth.  Size classes do the same for
 * small blocks. */
static void *allocate_to_grow(size_t old_size, size_t size, const void *caller)
{
	size_t ample = old_size + old_size / 2;
	size_t modest = pin_max(size, old_size + old_size / 16);
	void *block =
		ample > modest && is_ours(size, caller)
			? pin_malloc_take(size, ample, PIN_LEAST_ALIGNMENT, PIN_MALLOC_OPTIONAL)
			: NULL;

	block = block ?: pin_route_malloc(modest, caller);
	return block || modest == size ? block : pin_route_malloc(size, caller);
}

static void *resize_ours(void *old, size_t size, const void *caller)
{
	size_t old_size;
	bool may_stay;
	void *block = pin_malloc_resize(old, size, &old_size, &may_stay);

	if (block)
		return block;
	block = size > pin_max(old_size, PIN_SMALL_MOST) ? allocate_to_grow(old_size, size, caller)
							 : pin_route_malloc(size, caller);

	return !block && may_stay ? old : move(old, old_size, block, size);
}

void *pin_route_realloc(void *old, size_t size, const void *caller)
{
	unsigned int pool = pin_packed_pool(pin_map_area(old));

	if (pool == 0)
		return resize_glibcs(old, size, caller);
	return pool == PIN_POOL_MALLOC ? resize_ours(old, size, caller)
				       : pin_realloc(old, size, NULL);
}

static PIN_NOINLINE void free_ours(void *address)
{
	open_shortcut();
	if (!pin_cache_try_free(address))
		pin_malloc_free(address);
}

void pin_route_free(void *address)
{
	unsigned int pool = pin_packed_pool(pin_map_area(address));

	if (pool == 0)
		__libc_free(pin_leaving(address));
	else if (pool == PIN_POOL_MALLOC)
		free_ours(address);
	else
		pin_free(address);
}

size_t pin_route_usable_size(void *address)
{
	return pin_map_area(address) ? pin_usable_size(address) : pin_glibc_usable_size(address);
}
