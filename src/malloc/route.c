/* route.c - serve requests from malloc's pool while it can, and otherwise from the other heap. */
#include "malloc/route.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "engine/fork.h"
#include "engine/helper.h"
#include "engine/reclaim.h"
#include "engine/request.h"
#include "engine/usage.h"
#include "engine/zero.h"
#include "malloc/resize.h"

#include <string.h>

enum { KEY_TABLE_SIZE = 512 };

_Atomic(const struct pin_front_end *) pin_front_end;
_Atomic size_t pin_malloc_least_size;

PIN_TLS struct pin_shortcut pin_malloc_shortcut = PIN_NO_SHORTCUT;

static const char passed_on[] = "malloc takes the rest from glibc, which is not pinned";

static const struct pin_front_end *other_heap(void)
{
	return pin_load(&pin_front_end);
}

void pin_close_shortcut(void)
{
	pin_malloc_shortcut = (struct pin_shortcut)PIN_NO_SHORTCUT;
}

/* With a smallest size, every call has to come by here. */
PIN_INLINE bool open_shortcut(void)
{
	if (pin_load(&pin_malloc_least_size) > 0)
		return false;
	struct pin_cache *cache = pin_own_thread->fast[PIN_POOL_CLIENT];

	if (likely(cache))
		pin_malloc_shortcut = (struct pin_shortcut){ PIN_SMALL_MOST + 1, cache };
	return true;
}

/* False if the request is the other heap's by right, which is no downgrade. */
PIN_INLINE bool is_ours(size_t size)
{
	return size >= pin_load(&pin_malloc_least_size) &&
	       likely(size <= PTRDIFF_MAX && !pin_is_helper && !pin_is_interrupted());
}

/* A calloc of this size may be pthread_setspecific making a table, which would overwrite the one
 * that we made for it in setting up a thread cache. */
PIN_INLINE struct pin_request request_for(size_t alignment, size_t size, bool wants_zero)
{
	return (struct pin_request){ .pool = pin_pool_at(PIN_POOL_CLIENT),
				     .size = size,
				     .alignment = alignment,
				     .slack = other_heap()->pins_on_use ? size / 2 : 0,
				     .owner = PIN_OWNER_CLIENT,
				     .is_lenient = !pin_settings()->strict,
				     .may_not_enrol = wants_zero && size == KEY_TABLE_SIZE };
}

/* Nothing is pinned on use that is larger than the machine's memory.  Such a block can only be
 * sparse, and is better left to glibc than entered in the address map. */
static bool is_worth_trying(size_t size)
{
	return likely(!other_heap()->pins_on_use) || !pin_exceeds_memory(size);
}

static PIN_NOINLINE void *take_from_pool(size_t alignment, size_t size, bool wants_zero)
{
	struct pin_request request = request_for(alignment, size, wants_zero);
	struct pin_error error;

	if (!is_worth_trying(size))
		return NULL;
	void *block = pin_block_alloc(&request, &error);

	if (likely(block))
		return wants_zero && !request.is_zero ? pin_zero_block(block, size) : block;
	if (request.is_lenient && error.cause != PIN_CAUSE_OTHER && !other_heap()->pins_on_use)
		pin_downgrade(&error, passed_on);
	return NULL;
}

/* A program that has outgrown its limit comes here for nearly every block, and so is spared the
 * frame and the request of take_from_pool(). */
PIN_INLINE void *take(size_t alignment, size_t size, bool wants_zero)
{
	struct pin_error error;

	if (size > PIN_SMALL_MOST)
		return take_from_pool(alignment, size, wants_zero);
	void *block = !open_shortcut() && alignment == PIN_LEAST_ALIGNMENT
			      ? pin_cache_try_alloc(PIN_POOL_CLIENT, size, PIN_OWNER_CLIENT)
			      : NULL;

	if (block)
		return wants_zero ? memset(block, 0, size) : block;
	if (!pin_is_hopeless(pin_pool_at(PIN_POOL_CLIENT), size, &error))
		return take_from_pool(alignment, size, wants_zero);
	if (error.cause != PIN_CAUSE_OTHER)
		pin_downgrade(&error, passed_on);
	return NULL;
}

size_t pin_malloc_trim(void)
{
	PIN_KEEP_ERRNO;

	pin_enter();
	return pin_reclaim(false, false);
}

/* When address space is what has run out, our idle regions may be holding it. */
static PIN_COLD bool make_room_for_other_heap(size_t size)
{
	errno = ENOMEM;
	return size < PIN_LARGEST && pin_malloc_trim() > 0;
}

void *pin_malloc_allocate(size_t alignment, size_t size, bool wants_zero)
{
	bool is_for_us = is_ours(size);
	void *block = is_for_us ? take(alignment, size, wants_zero) : NULL;

	if (likely(block))
		return block;
	if (is_for_us && pin_settings()->strict) {
		errno = ENOMEM;
		return NULL;
	}
	block = other_heap()->allocate(alignment, size, wants_zero);
	return likely(block) || !make_room_for_other_heap(size)
		       ? block
		       : other_heap()->allocate(alignment, size, wants_zero);
}

static void *allocate(size_t size)
{
	return pin_malloc_allocate(PIN_LEAST_ALIGNMENT, size, false);
}

void pin_malloc_free(void *address)
{
	struct pin_block block;

	if (pin_packed_pool(pin_map_area(address)) != PIN_POOL_CLIENT) {
		pin_free(address);
		return;
	}
	open_shortcut();
	if (pin_cache_try_free(address))
		return;
	pin_block_vet(address, &block, "free");
	pin_block_free(&block);
}

static void *move(void *old, size_t old_size, void *block, size_t size)
{
	if (block) {
		pin_copy_sparsely(block, old, pin_min(old_size, size));
		(pin_map_area(old) ? pin_malloc_free : other_heap()->free)(old);
	}
	return block;
}

/* A block comes over only when it grows past PINALLOC_MIN_SIZE.  One that the budget sent to the
 * other heap stays, or it could be copied back and forth at every step. */
static void *resize_others(void *old, size_t size)
{
	size_t threshold = pin_load(&pin_malloc_least_size);

	if (threshold > 0 && size >= threshold) {
		size_t old_size = other_heap()->usable_size(old);

		/* glibc rounds up, by as much as a page. */
		if (old_size < threshold + pin_page_size() + PIN_LEAST_ALIGNMENT)
			return move(old, old_size, allocate(size), size);
	}
	void *block = other_heap()->reallocate(old, size);

	return likely(block) || !make_room_for_other_heap(size)
		       ? block
		       : other_heap()->reallocate(old, size);
}

/* A block of `room` bytes, whose note says that only `size` were asked for.  A failure is no
 * downgrade. */
static void *take_with_room(size_t size, size_t room)
{
	struct pin_request request = request_for(PIN_LEAST_ALIGNMENT, room, false);
	struct pin_error ignored;
	struct pin_block block;
	void *address = is_worth_trying(size) ? pin_block_alloc(&request, &ignored) : NULL;

	if (address) {
		pin_block_vet(address, &block, "realloc");
		pin_block_set_note(&block, size);
	}
	return address;
}

/* A large block that must move to grow gets room to spare, so that growing by small steps takes
 * linear time: half as much again, or near a limit a sixteenth.  Size classes do the same for
 * small blocks. */
static void *allocate_to_grow(size_t old_size, size_t size)
{
	size_t ample = old_size + old_size / 2;
	size_t modest = pin_max(size, old_size + old_size / 16);
	void *block = ample > modest && is_ours(size) ? take_with_room(size, ample) : NULL;

	block = block ?: allocate(modest);
	return block || modest == size ? block : allocate(size);
}

static void *resize_ours(void *old, size_t size)
{
	struct pin_block block;

	pin_block_vet(old, &block, "realloc");
	size_t old_size = block.size;
	bool may_stay = size <= old_size && !block.is_held;

	if (!block.slab && !pin_is_interrupted()) {
		pin_enter();
		if (pin_block_refit(&block, size))
			return block.base;
	} else if (may_stay && (size > old_size / 2 || old_size <= PIN_LEAST_COARSE)) {
		return old;
	}
	void *other = size > pin_max(old_size, PIN_SMALL_MOST) ? allocate_to_grow(old_size, size)
							       : allocate(size);

	return !other && may_stay ? old : move(old, old_size, other, size);
}

void *pin_malloc_reallocate(void *old, size_t size)
{
	size_t pool = pin_packed_pool(pin_map_area(old));

	if (pool == 0)
		return resize_others(old, size);
	return pool == PIN_POOL_CLIENT ? resize_ours(old, size) : pin_realloc(old, size, NULL);
}

struct pin_malloc_usage pin_malloc_usage(void)
{
	struct pin_usage usage = { 0 };

	pin_enter();
	if (pin_pool_at(PIN_POOL_CLIENT) && !pin_is_interrupted())
		pin_usage_get(pin_pool_at(PIN_POOL_CLIENT), &usage);
	return (struct pin_malloc_usage){ usage.total, pin_min(usage.live, usage.total) };
}
