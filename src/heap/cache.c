/* cache.c - make, refill, flush and empty the caches of one thread. */
#include "heap/cache.h"

#include "base/meta.h"
#include "base/settings.h"
#include "heap/slab.h"
#include "heap/sweep.h"
#include "heap/thread-caches.h"

#include <string.h>

#define MOST_STACKED_BYTES (256 * PIN_KIB)
enum { MOST_STACKED = 2047, SWINGS_TO_GROW = 4 };

struct pin_thread pin_thread_not_yet;
struct pin_thread pin_thread_no_more;

PIN_TLS struct pin_thread *pin_own_thread = &pin_thread_not_yet;

atomic_bool pin_any_cache_opened;
atomic_bool pin_any_block_stashed;

static struct pin_slot *end_of(const struct pin_cache *cache, unsigned int size_class)
	PIN_REQUIRES(pin_any_thread_lock)
{
	return cache->stacks[size_class].bottom + cache->stacks[size_class].capacity;
}

/* Unless the cache is open, each floor is at the end of its stack and each ceiling at the bottom,
 * so that every pop and push fails. */
static void set_state(struct pin_cache *cache, enum pin_cache_state state)
	PIN_REQUIRES(pin_any_thread_lock)
{
	bool is_open = state == PIN_CACHE_OPEN;

	cache->state = state;
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++) {
		pin_bin *bin = &cache->bins[size_class];

		pin_store(&bin[is_open ? PIN_FLOOR : PIN_CEILING],
			  cache->stacks[size_class].bottom);
		pin_store(&bin[is_open ? PIN_CEILING : PIN_FLOOR], end_of(cache, size_class));
	}
}

/* A pop that is backing out can leave `top` one below the bottom. */
static size_t count_in(const struct pin_cache *cache, unsigned int size_class)
	PIN_REQUIRES(pin_any_thread_lock)
{
	const struct pin_stack *stack = &cache->stacks[size_class];
	struct pin_slot *first = stack->bottom + stack->robbed;
	struct pin_slot *top =
		atomic_load_explicit(&cache->bins[size_class + PIN_TOP], memory_order_acquire);

	return top > first ? (size_t)(top - first) : 0;
}

static void close_stash(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	pin_stash_empty(&cache->stash, cache->pool);
	pin_store(&cache->wants_stash, false);
}

typedef void give_function(struct pin_pool *, unsigned int, const struct pin_slot *, size_t);

static void hand_over(struct pin_cache *cache, give_function *give)
	PIN_REQUIRES(pin_any_thread_lock)
{
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++) {
		struct pin_stack *stack = &cache->stacks[size_class];
		size_t count = count_in(cache, size_class);

		if (count > 0)
			give(cache->pool, size_class, stack->bottom + stack->robbed, count);
		stack->robbed += (uint16_t)count;
	}
	close_stash(cache);
}

/* Only the thread itself may, or anyone once it is gone. */
static void empty(struct pin_cache *cache, give_function *give) PIN_REQUIRES(pin_any_thread_lock)
{
	if (cache->state == PIN_CACHE_CLOSED)
		return;
	set_state(cache, PIN_CACHE_CLOSED);
	hand_over(cache, give);
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++) {
		cache->stacks[size_class].robbed = 0;
		pin_store(&cache->bins[size_class + PIN_TOP], cache->stacks[size_class].bottom);
	}
}

bool pin_caches_endanger_cap(void)
{
	const struct pin_size_setting *cap = &pin_settings()->cache_max;

	return cap->is_set && pin_load(&pin_slab_area_bytes) > cap->bytes;
}

/* A ThreadSanitizer that cannot see into a cache must see each block pass a lock. */
static bool is_bypassed(void)
{
	return pin_is_any_sweeping() || pin_caches_endanger_cap() || PIN_MUST_TELL_TSAN;
}

void pin_thread_empty_caches(struct pin_thread *thread, bool may_share)
{
	PIN_GUARD(pin_thread_lock(thread));
	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next)
		empty(cache, may_share && cache->state == PIN_CACHE_OPEN && !is_bypassed()
				     ? pin_central_give
				     : pin_slabs_give);
}

/* Only the thread itself reads its copy of the table, so it replaces that itself, at a refill. */
static void follow_classes(struct pin_cache *cache)
{
	const uint8_t *classes = pin_load(&cache->pool->classes);

	if (likely(cache->classes == classes))
		return;
	cache->classes = classes;
	memcpy(cache->classes_by_size, classes, sizeof(cache->classes_by_size));
}

static PIN_COLD struct pin_cache *add_cache(struct pin_thread *thread, struct pin_pool *pool)
{
	struct pin_cache *cache = pin_meta_alloc(sizeof(*cache));

	if (!cache)
		return NULL;
	PIN_GUARD(pin_thread_lock(thread));
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++) {
		cache->reciprocals[PIN_ENTRY_CACHEABLE | size_class] =
			(uint32_t)(UINT32_MAX / pin_class_size(size_class) + 1);
		cache->stacks[size_class].bottom = cache->no_slots + 1;
		pin_store(&cache->bins[size_class + PIN_TOP], cache->no_slots + 1);
	}
	set_state(cache, PIN_CACHE_CLOSED);
	cache->pool = pool;
	follow_classes(cache);
	cache->next = thread->caches;
	thread->caches = cache;
	if (!pool->is_checked)
		thread->fast[pool->index] = cache;
	return cache;
}

/* Unchecked: a thread can read its own list without the lock, as nobody else writes it. */
static struct pin_cache *find_cache(const struct pin_pool *pool) PIN_UNCHECKED
{
	struct pin_cache *cache = pin_own_thread->fast[pool->index] ?: pin_own_thread->caches;

	while (cache && cache->pool != pool)
		cache = cache->next;
	return cache;
}

static struct pin_cache *own_cache(struct pin_pool *pool)
{
	if (unlikely(!pin_is_enrolled(pin_own_thread)))
		return NULL;
	return find_cache(pool) ?: add_cache(pin_own_thread, pool);
}

/* Returns whether this thread may use its cache. */
static bool open_cache(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	pin_assert_locked(pin_thread_lock(pin_own_thread));
	if (unlikely(cache->state == PIN_CACHE_ROBBED))
		empty(cache, pin_slabs_give);
	if (unlikely(is_bypassed()))
		return false;
	if (unlikely(cache->state == PIN_CACHE_CLOSED)) {
		set_state(cache, PIN_CACHE_OPEN);
		pin_store(&pin_any_cache_opened, true);
	}
	return true;
}

/* Gives a stack two batches, or twice what it has.  The cache is open, under its thread's lock. */
static bool enlarge(struct pin_cache *cache, unsigned int size_class)
	PIN_REQUIRES(pin_any_thread_lock)
{
	struct pin_stack *stack = &cache->stacks[size_class];
	pin_bin *bin = &cache->bins[size_class];
	size_t old_capacity = stack->capacity;
	size_t capacity = old_capacity ? 2 * old_capacity + 1 : 2 * pin_batch_size(size_class) - 1;
	size_t count = count_in(cache, size_class);

	if (capacity > MOST_STACKED || capacity * pin_class_size(size_class) > MOST_STACKED_BYTES)
		return false;
	struct pin_slot *slots = pin_meta_alloc((capacity + 1) * sizeof(*slots));
	struct pin_slot *old = stack->bottom;

	if (!slots)
		return false;
	stack->bottom = memcpy(slots + 1, old, count * sizeof(*slots));
	stack->capacity = (uint16_t)capacity;
	pin_store(&bin[PIN_TOP], stack->bottom + count);
	pin_store(&bin[PIN_FLOOR], stack->bottom);
	pin_store(&bin[PIN_CEILING], end_of(cache, size_class));
	if (old_capacity)
		pin_meta_free(old - 1, (old_capacity + 1) * sizeof(*slots));
	return true;
}

/* Returns false if the cache cannot be used.  `block` is NULL if the central has none either. */
static bool refill_and_pop(struct pin_cache *cache, unsigned int size_class, uint16_t owner,
			   void **block)
{
	PIN_GUARD(pin_thread_lock(pin_own_thread));
	struct pin_stack *stack = &cache->stacks[size_class];

	if (!open_cache(cache) || (stack->capacity == 0 && !enlarge(cache, size_class)))
		return false;
	pin_assert(count_in(cache, size_class) == 0);
	stack->was_refilled = true;
	pin_store(&cache->bins[size_class + PIN_TOP],
		  stack->bottom + pin_central_take(cache->pool, size_class, stack->bottom,
						   pin_batch_size(size_class)));
	*block = pin_bin_pop(&cache->bins[size_class], owner);
	return true;
}

void *pin_cache_alloc(struct pin_pool *pool, unsigned int size_class, uint16_t owner)
{
	struct pin_cache *cache = own_cache(pool);
	void *block = cache ? pin_bin_pop(&cache->bins[size_class], owner) : NULL;
	struct pin_slot slot;

	if (cache)
		follow_classes(cache);
	if (block || (cache && refill_and_pop(cache, size_class, owner, &block)))
		return block;
	if (pin_central_take(pool, size_class, &slot, 1) == 0)
		return NULL;
	pin_store(slot.state, owner);
	return slot.block;
}

/* For a full stack.  One that has been empty and then full several times is too small for the
 * thread's bursts, and is enlarged.  Otherwise the blocks in its lower half go to the central: they
 * have waited longest, so the processor's cache has least of them. */
static void make_room(struct pin_cache *cache, unsigned int size_class)
	PIN_REQUIRES(pin_any_thread_lock)
{
	struct pin_stack *stack = &cache->stacks[size_class];
	pin_bin *top = &cache->bins[size_class + PIN_TOP];
	size_t kept = stack->capacity / 2;
	size_t given = stack->capacity - kept;

	if (pin_load(top) < end_of(cache, size_class))
		return;
	stack->swings += stack->was_refilled;
	stack->was_refilled = false;
	if (stack->swings == SWINGS_TO_GROW || given == 0) {
		stack->swings = 0;
		if (enlarge(cache, size_class) || given == 0)
			return;
	}
	pin_central_give(cache->pool, size_class, stack->bottom, given);
	memcpy(stack->bottom, stack->bottom + given, kept * sizeof(*stack->bottom));
	pin_store(top, stack->bottom + kept);
}

static bool is_cacheable(const void *block)
{
	return pin_map_entry(block) & PIN_ENTRY_CACHEABLE;
}

static bool make_room_and_push(struct pin_cache *cache, unsigned int size_class,
			       struct pin_slot slot)
{
	PIN_GUARD(pin_thread_lock(pin_own_thread));
	/* Looked at again: the area may have been retired before we had the lock. */
	if (!open_cache(cache) || !is_cacheable(slot.block))
		return false;
	make_room(cache, size_class);
	return pin_bin_push(&cache->bins[size_class], slot.block, slot.state);
}

void pin_cache_free(struct pin_pool *pool, unsigned int size_class, struct pin_slot slot)
{
	struct pin_cache *cache = is_cacheable(slot.block) ? own_cache(pool) : NULL;

	if (cache && (pin_bin_push(&cache->bins[size_class], slot.block, slot.state) ||
		      make_room_and_push(cache, size_class, slot)))
		return;
	pin_store(slot.state, 0);
	pin_slabs_give(pool, size_class, &slot, 1);
}

/* Under PINALLOC_CACHE_MAX there are no stashes: an area with only stashed blocks would not count
 * as idle. */
bool pin_cache_open_stash(struct pin_pool *pool)
{
	struct pin_cache *cache = pin_settings()->cache_max.is_set ? NULL : own_cache(pool);

	return cache && !atomic_exchange(&cache->wants_stash, true);
}

/* NULL unless this thread's stash is open, and takes that size. */
static inline struct pin_cache *cache_with_stash(const struct pin_pool *pool, size_t size)
{
	struct pin_cache *cache = pin_own_thread->fast[pool->index];

	return cache && pin_load(&cache->wants_stash) && size <= PIN_STASHED_MOST ? cache : NULL;
}

void *pin_cache_alloc_large(struct pin_pool *pool, size_t size, uint16_t owner)
{
	struct pin_cache *cache = cache_with_stash(pool, size);

	if (!cache)
		return NULL;
	PIN_GUARD(pin_thread_lock(pin_own_thread));
	struct pin_extent *extent = open_cache(cache) ? pin_stash_take(&cache->stash, size) : NULL;

	if (!extent)
		return NULL;
	extent->note = 0;
	pin_store(&extent->state, owner);
	return extent->base;
}

bool pin_cache_free_large(struct pin_extent *extent)
{
	const struct pin_area *area = extent->area;
	struct pin_cache *cache = cache_with_stash(area->pool, extent->size);

	if (!cache)
		return false;
	PIN_GUARD(pin_thread_lock(pin_own_thread));
	/* Under the lock, so that a retirement either shows here or finds the block. */
	if (!open_cache(cache) || pin_load(&area->is_retired) || pin_load(&area->is_altered) ||
	    area->is_too_large_to_stash)
		return false;
	if (!pin_load(&pin_any_block_stashed))
		pin_store(&pin_any_block_stashed, true);
	return pin_stash_put(&cache->stash, extent);
}

void pin_cache_flush(struct pin_pool *pool)
{
	struct pin_cache *cache = find_cache(pool);

	if (!cache)
		return;
	PIN_GUARD(pin_thread_lock(pin_own_thread));
	empty(cache, pin_slabs_give);
}

bool pin_thread_close_caches(struct pin_thread *thread)
{
	bool has_blocks = false;

	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next) {
		if (cache->state == PIN_CACHE_OPEN)
			set_state(cache, PIN_CACHE_ROBBED);
		has_blocks |= cache->state == PIN_CACHE_ROBBED;
	}
	return has_blocks;
}

void pin_thread_take_robbed(struct pin_thread *thread)
{
	PIN_GUARD(pin_thread_lock(thread));
	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next)
		if (cache->state == PIN_CACHE_ROBBED)
			hand_over(cache, pin_slabs_give);
}

bool pin_thread_close_stashes(struct pin_thread *thread)
{
	bool had_blocks = false;

	PIN_GUARD(pin_thread_lock(thread));
	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next) {
		had_blocks |= cache->stash.bytes > 0;
		close_stash(cache);
	}
	return had_blocks;
}

static size_t bytes_in(const struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	size_t bytes = cache->stash.bytes;

	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
		bytes += count_in(cache, size_class) * pin_class_size(size_class);
	return bytes;
}

size_t pin_thread_cached_bytes(struct pin_thread *thread, const struct pin_pool *only)
{
	size_t bytes = 0;

	PIN_GUARD(pin_thread_lock(thread));
	for (const struct pin_cache *cache = thread->caches; cache; cache = cache->next)
		if (!only || cache->pool == only)
			bytes += bytes_in(cache);
	return bytes;
}
