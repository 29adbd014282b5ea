/* route.c - serve requests from malloc's pool while it can, and otherwise from glibc. */
#include "preload/route.h"

#include "api/frontend.h"
#include "heap/block.h"
#include "heap/helper.h"
#include "heap/upkeep.h"
#include "preload/glibc.h"
#include "preload/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A refusal costs microseconds, so a thread that has met one does not ask again at once. */
#define LARGE_RESPITE PIN_MILLISECOND
enum { SMALL_RESPITE = 4096, KEY_TABLE_SIZE = 512 };

static PIN_TLS struct {
	uint32_t small_requests; /* that will go to glibc unasked */
	enum pin_cause cause;
	size_t large_size; /* for this much or more, the pool will not grow until `until` */
	uint64_t until;
} refusal;

static _Atomic(struct pin_pool *) malloc_pool;
static _Atomic size_t min_size; /* stored before malloc_pool */
static atomic_bool is_constructed;

/* The loader can call malloc before libc has the environment that holds our settings, and before
 * thread-local data has its initial values. */
static PIN_COLD struct pin_pool *set_up(void)
{
	static const struct pin_placement placement = { .kind = PIN_KIND_MALLOC };
	struct pin_error ignored;

	if (!pin_own_thread || (!environ && !pin_load(&is_constructed)))
		return NULL;
	pin_glibc_set_up();
	pin_watch_scan();
	pin_store(&min_size, pin_settings()->min_size.bytes);
	struct pin_pool *pool = pin_pool_for(&placement, &ignored);

	atomic_store_explicit(&malloc_pool, pool, memory_order_release);
	return pool;
}

/* The address of a function that an executable merely uses can lie in the executable too. */
static void warn_if_hidden(void)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info ours;
	Dl_info winner;

	if (dladdr(&malloc_pool, &ours) &&
	    dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &winner, (void **)&symbol, RTLD_DL_SYMENT) &&
	    winner.dli_fbase != ours.dli_fbase && symbol && symbol->st_shndx != SHN_UNDEF)
		pin_warn("the malloc of %s comes before ours, so its blocks are not pinned; "
			 "build without it, or put pinalloc first in LD_PRELOAD",
			 winner.dli_fname);
}

static __attribute__((constructor)) void on_load(void)
{
	pin_store(&is_constructed, true);
	pin_glibc_look_up();
	set_up();
	warn_if_hidden();
}

/* NULL if the request is glibc's by right, which is no downgrade. */
PIN_INLINE struct pin_pool *pool_for(size_t size, const void *caller)
{
	struct pin_pool *pool =
		atomic_load_explicit(&malloc_pool, memory_order_acquire) ?: set_up();

	if (unlikely(!pool || pin_is_helper))
		return NULL;
	if (unlikely(pin_load(&pin_watch_due)))
		pin_watch_act(caller);
	return size >= pin_load(&min_size) && likely(size <= PTRDIFF_MAX) ? pool : NULL;
}

static PIN_NOINLINE void *grow_or_refuse(struct pin_request *request)
{
	struct pin_error error;
	int saved = errno;

	if (refusal.large_size && request->size >= refusal.large_size &&
	    pin_now() < refusal.until) {
		pin_downgrade_again(refusal.cause);
		return NULL;
	}
	void *block = pin_block_alloc(request, &error);

	errno = saved;
	if (block || pin_settings()->strict || error.cause == PIN_CAUSE_OTHER)
		return block;
	pin_downgrade(&error, "malloc takes the rest from glibc, which is not pinned");
	refusal.cause = error.cause;
	if (request->size <= PIN_SMALL_MOST) {
		refusal.small_requests = SMALL_RESPITE;
	} else {
		refusal.large_size = request->size;
		refusal.until = pin_now() + LARGE_RESPITE;
	}
	return NULL;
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

/* Counts the request as refused if so. */
PIN_INLINE bool is_in_small_respite(void)
{
	if (likely(refusal.small_requests == 0))
		return false;
	refusal.small_requests--;
	pin_downgrade_again(refusal.cause);
	return true;
}

PIN_INLINE void *take_small(struct pin_request *request)
{
	void *block = NULL;

	if (!open_shortcut() && request->alignment == PIN_LEAST_ALIGNMENT)
		block = pin_cache_try_alloc(PIN_POOL_MALLOC, request->size, PIN_OWNER_MALLOC);
	if (block || is_in_small_respite())
		return block;
	return pin_block_try_alloc(request) ?: grow_or_refuse(request);
}

PIN_INLINE void *take(struct pin_request *request)
{
	if (request->size <= PIN_SMALL_MOST)
		return take_small(request);
	return pin_block_try_alloc(request) ?: grow_or_refuse(request);
}

/* When address space is what has run out, our idle regions may be holding it. */
static PIN_COLD bool make_room_for_glibc(size_t size)
{
	bool has_released =
		size < PIN_LARGEST && pin_load(&malloc_pool) && pin_heap_reclaim(false, false) > 0;

	errno = ENOMEM;
	return has_released;
}

PIN_INLINE void *ask_glibc(size_t alignment, size_t size, bool wants_zero)
{
	if (wants_zero)
		return __libc_calloc(1, size);
	return alignment > PIN_LEAST_ALIGNMENT ? __libc_memalign(alignment, size)
					       : __libc_malloc(size);
}

PIN_INLINE void *allocate(size_t alignment, size_t size, bool wants_zero, const void *caller)
{
	struct pin_request request = { .pool = pool_for(size, caller),
				       .size = size,
				       .alignment = alignment,
				       .owner = PIN_OWNER_MALLOC };
	void *block = request.pool ? take(&request) : NULL;

	if (likely(block))
		return wants_zero && !request.is_zero ? memset(block, 0, size) : block;
	if (request.pool && pin_settings()->strict) {
		errno = ENOMEM;
		return NULL;
	}
	block = ask_glibc(alignment, size, wants_zero);
	return likely(block) || !make_room_for_glibc(size) ? block
							   : ask_glibc(alignment, size, wants_zero);
}

static PIN_NOINLINE void *allocate_plain(size_t size, const void *caller)
{
	return allocate(PIN_LEAST_ALIGNMENT, size, false, caller);
}

static PIN_COLD void *ask_glibc_again(size_t size)
{
	return make_room_for_glibc(size) ? __libc_malloc(size) : NULL;
}

/* The shortcut has been tried, or there is no cache to try. */
PIN_INLINE bool has_tried_cache(size_t size)
{
	return size < pin_malloc_shortcut.size_limit ||
	       (size <= PIN_SMALL_MOST && pin_own_thread && !pin_own_thread->fast[PIN_POOL_MALLOC]);
}

/* What is known to be glibc's goes there with as little in the way as can be. */
void *pin_route_malloc(size_t size, const void *caller)
{
	size_t threshold = pin_load(&min_size);

	if (unlikely(pin_load(&pin_watch_due)))
		return allocate_plain(size, caller);
	if (size >= threshold && !(has_tried_cache(size) && is_in_small_respite()))
		return allocate_plain(size, caller);
	return __libc_malloc(size) ?: ask_glibc_again(size);
}

void *pin_route_calloc(size_t size, const void *caller)
{
	/* This may be pthread_setspecific making a table, which would overwrite the one that we
	 * made for it in setting up a thread cache. */
	bool may_be_key_table = size == KEY_TABLE_SIZE && pin_own_thread && !pin_own_thread->caches;

	if (may_be_key_table)
		pin_caches_begin_bypass();
	void *block = allocate(PIN_LEAST_ALIGNMENT, size, true, caller);

	if (may_be_key_table)
		pin_caches_end_bypass();
	return block;
}

void *pin_route_memalign(size_t alignment, size_t size, const void *caller)
{
	return allocate(pin_max(alignment, PIN_LEAST_ALIGNMENT), size, false, caller);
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
	void *block = __libc_realloc(old, size);

	return likely(block) || !make_room_for_glibc(size) ? block : __libc_realloc(old, size);
}

/* A large block that must move to grow gets room to spare, so that growing by small steps takes
 * linear time: half as much again, or near a limit a sixteenth.  Size classes do the same for
 * small blocks. */
static void *allocate_to_grow(size_t old_size, size_t size, const void *caller)
{
	struct pin_request ample = { .pool = pool_for(size, caller),
				     .size = old_size + old_size / 2,
				     .alignment = PIN_LEAST_ALIGNMENT,
				     .owner = PIN_OWNER_MALLOC };
	size_t modest = pin_max(size, old_size + old_size / 16);
	struct pin_error ignored;
	int saved = errno;
	void *block = ample.pool && ample.size > modest ? pin_block_alloc(&ample, &ignored) : NULL;

	errno = saved;
	block = block ?: pin_route_malloc(modest, caller);
	return block || modest == size ? block : pin_route_malloc(size, caller);
}

static void *resize_ours(struct pin_block *old, size_t size, const void *caller)
{
	bool may_stay = size <= old->size && !old->is_held;

	if (may_stay && (size > old->size / 2 || old->size == PIN_LEAST_ALIGNMENT))
		return old->base;
	if (size > PIN_SMALL_MOST && pin_block_resize(old, size))
		return old->base;
	void *block = size > pin_max(old->size, PIN_SMALL_MOST)
			      ? allocate_to_grow(old->size, size, caller)
			      : pin_route_malloc(size, caller);

	return !block && may_stay ? old->base : move(old->base, old->size, block, size);
}

void *pin_route_realloc(void *old, size_t size, const void *caller)
{
	unsigned int pool = pin_packed_pool(pin_map_area(old));
	struct pin_block block;

	if (pool == 0)
		return resize_glibcs(old, size, caller);
	if (pool != PIN_POOL_MALLOC)
		return pin_realloc(old, size, NULL);
	pin_block_vet(old, &block, "realloc");
	return resize_ours(&block, size, caller);
}

static PIN_NOINLINE void free_ours(void *address)
{
	struct pin_block block;

	open_shortcut();
	if (pin_try_free(address))
		return;
	pin_block_vet(address, &block, "free");
	pin_block_free(&block);
	refusal.small_requests = 0;
	refusal.large_size = 0;
}

void pin_route_free(void *address)
{
	unsigned int pool = pin_packed_pool(pin_map_area(address));

	if (pool == 0)
		__libc_free(address);
	else if (pool == PIN_POOL_MALLOC)
		free_ours(address);
	else
		pin_free(address);
}

size_t pin_route_usable_size(void *address)
{
	return pin_map_area(address) ? pin_usable_size(address) : pin_glibc_usable_size(address);
}
