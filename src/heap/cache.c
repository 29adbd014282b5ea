/* cache.c - make, refill, flush and empty the caches of one thread. */
#include "heap/cache.h"

#include "base/meta.h"
#include "base/settings.h"
#include "heap/inbox.h"
#include "heap/slab.h"
#include "heap/sweep.h"
#include "heap/thread-caches.h"

#include <string.h>

#define MOST_STACKED_BYTES (256 * PIN_KIB)
enum { MOST_STACKED = 2047, MISSES_TO_GROW = 4, FIRST_SHARE = 8, MOST_OUTBOUND = 255 };

struct pin_thread pin_thread_not_yet;
struct pin_thread pin_thread_no_more;

PIN_TLS struct pin_thread *pin_own_thread = &pin_thread_not_yet;

struct pin_cache pin_no_cache;
PIN_TLS struct pin_shortcut pin_recent = PIN_NO_SHORTCUT;

atomic_bool pin_any_cache_opened;
atomic_bool pin_any_block_stashed;

static struct pin_slot *end_of(const struct pin_cache *cache, size_t bin)
	PIN_REQUIRES(pin_any_thread_lock)
{
	return cache->stacks[bin].bottom + cache->stacks[bin].capacity;
}

/* Unless the cache is open, each floor is at the end of its stack and each ceiling at the bottom,
 * so that every pop and push fails. */
static void set_state(struct pin_cache *cache, enum pin_cache_state state)
	PIN_REQUIRES(pin_any_thread_lock)
{
	bool is_open = state == PIN_CACHE_OPEN;

	pin_add(&cache->home->open_caches, (uint32_t)(is_open - (cache->state == PIN_CACHE_OPEN)));
	cache->state = state;
	for (size_t bin = 0; bin < PIN_BIN_COUNT; bin++) {
		pin_store(&cache->bins[bin + (is_open ? PIN_FLOOR : PIN_CEILING)],
			  cache->stacks[bin].bottom);
		pin_store(&cache->bins[bin + (is_open ? PIN_CEILING : PIN_FLOOR)],
			  end_of(cache, bin));
	}
}

/* A pop that is backing out can leave `top` one below the bottom. */
static size_t count_in(const struct pin_cache *cache, size_t bin) PIN_REQUIRES(pin_any_thread_lock)
{
	const struct pin_stack *stack = &cache->stacks[bin];
	struct pin_slot *first = stack->bottom + stack->robbed;
	struct pin_slot *top =
		atomic_load_explicit(&cache->bins[bin + PIN_TOP], memory_order_acquire);

	return top > first ? (size_t)(top - first) : 0;
}

static void close_stash(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	pin_stash_empty(&cache->stash, cache->pool);
	pin_store(&cache->wants_stash, false);
}

static void hand_over(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	for (size_t bin = 0; bin < PIN_BIN_COUNT; bin++) {
		struct pin_stack *stack = &cache->stacks[bin];
		size_t count = count_in(cache, bin);

		pin_slabs_give(stack->bottom + stack->robbed, count);
		stack->robbed += (uint16_t)count;
	}
	pin_inbox_empty(cache->home);
	close_stash(cache);
}

/* Only the thread itself may, or anyone once it is gone. */
static void empty(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	if (cache->state == PIN_CACHE_CLOSED)
		return;
	set_state(cache, PIN_CACHE_CLOSED);
	hand_over(cache);
	for (size_t bin = 0; bin < PIN_BIN_COUNT; bin++) {
		cache->stacks[bin].robbed = 0;
		pin_store(&cache->bins[bin + PIN_TOP], cache->stacks[bin].bottom);
	}
	cache->outbound_bytes = 0;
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

void pin_thread_empty_caches(struct pin_thread *thread)
{
	PIN_GUARD(pin_thread_lock(thread));
	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next)
		empty(cache);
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

static void join_home(struct pin_cache *cache, struct pin_home *preferred)
	PIN_REQUIRES(pin_any_thread_lock)
{
	pin_assert(cache->state == PIN_CACHE_CLOSED);
	cache->home = pin_home_join(cache->pool, preferred);
	cache->home_bits = pin_with_home(0, cache->home->index);
}

void pin_thread_join_homes(struct pin_thread *thread, struct pin_home *inherited)
{
	PIN_GUARD(pin_thread_lock(thread));
	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next)
		join_home(cache,
			  inherited && inherited->pool == cache->pool ? inherited : cache->home);
}

void pin_thread_leave_homes(struct pin_thread *thread)
{
	PIN_GUARD(pin_thread_lock(thread));
	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next)
		pin_home_leave(cache->home);
}

static PIN_COLD struct pin_cache *add_cache(struct pin_thread *thread, struct pin_pool *pool)
{
	struct pin_cache *cache = pin_meta_alloc(sizeof(*cache));

	if (!cache)
		return NULL;
	PIN_GUARD(pin_thread_lock(thread));
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++) {
		cache->sizes[size_class] = (uint16_t)pin_class_size(size_class);
		cache->reciprocals[size_class] = UINT32_MAX / cache->sizes[size_class] + 1;
	}
	for (size_t bin = 0; bin < PIN_BIN_COUNT; bin++) {
		cache->stacks[bin].bottom = cache->no_slots + 1;
		pin_store(&cache->bins[bin + PIN_TOP], cache->no_slots + 1);
	}
	cache->pool = pool;
	join_home(cache, NULL);
	set_state(cache, PIN_CACHE_CLOSED);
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
		empty(cache);
	if (unlikely(is_bypassed()))
		return false;
	if (unlikely(cache->state == PIN_CACHE_CLOSED)) {
		set_state(cache, PIN_CACHE_OPEN);
		pin_store(&pin_any_cache_opened, true);
	}
	return true;
}

/* The cache is open. */
static bool set_capacity(struct pin_cache *cache, size_t bin, size_t capacity)
	PIN_REQUIRES(pin_any_thread_lock)
{
	struct pin_stack *stack = &cache->stacks[bin];
	size_t count = count_in(cache, bin);
	struct pin_slot *slots = pin_meta_alloc((capacity + 1) * sizeof(*slots));

	if (!slots)
		return false;
	memcpy(slots + 1, stack->bottom, count * sizeof(*slots));
	if (stack->capacity)
		pin_meta_free(stack->bottom - 1, (stack->capacity + 1U) * sizeof(*slots));
	stack->bottom = slots + 1;
	stack->capacity = (uint16_t)capacity;
	pin_store(&cache->bins[bin + PIN_TOP], stack->bottom + count);
	pin_store(&cache->bins[bin + PIN_FLOOR], stack->bottom);
	pin_store(&cache->bins[bin + PIN_CEILING], end_of(cache, bin));
	return true;
}

/* A stack starts small, so that a class which the thread hardly uses keeps little memory from the
 * others, and doubles with every few misses.  Once it holds two whole batches, only a swing from
 * empty to full counts: a thread that only allocates, or only frees, gains nothing from more. */
static bool grows_after_miss(struct pin_cache *cache, unsigned int size_class, bool is_swing)
	PIN_REQUIRES(pin_any_thread_lock)
{
	struct pin_stack *stack = &cache->stacks[size_class];
	size_t batch = pin_batch_size(size_class);
	size_t capacity =
		pin_max(2 * stack->capacity + 1U, pin_max(batch / FIRST_SHARE, 2) * 2 - 1);

	stack->misses += is_swing || stack->capacity < batch;
	if (stack->capacity > 0 && stack->misses < MISSES_TO_GROW)
		return false;
	stack->misses = 0;
	return capacity <= MOST_STACKED &&
	       capacity * pin_class_size(size_class) <= MOST_STACKED_BYTES &&
	       set_capacity(cache, size_class, capacity);
}

/* A block goes back to its slab if its stack is full, or the slab has moved or been retired. */
static PIN_NOINLINE void receive(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	struct pin_slot slots[PIN_INBOX_BATCH];
	size_t left = 0;
	size_t count;

	do {
		count = pin_inbox_collect(cache->home, slots);
		for (size_t i = 0; i < count; i++) {
			size_t size_class =
				(uint16_t)pin_map_entry(slots[i].block) - cache->home_bits;

			if (size_class >= PIN_CLASS_COUNT ||
			    !pin_bin_push(&cache->bins[size_class], slots[i]))
				slots[left++] = slots[i];
		}
	} while (count == PIN_INBOX_BATCH && left == 0);
	pin_slabs_give(slots, left);
}

/* Returns false if the cache cannot be used.  `block` is NULL if its home has none either. */
static bool refill_and_pop(struct pin_cache *cache, unsigned int size_class, uint16_t owner,
			   void **block)
{
	PIN_GUARD(pin_thread_lock(pin_own_thread));
	struct pin_stack *stack = &cache->stacks[size_class];

	if (!open_cache(cache) ||
	    (!grows_after_miss(cache, size_class, false) && stack->capacity == 0))
		return false;
	pin_assert(count_in(cache, size_class) == 0);
	stack->was_refilled = true;
	if (pin_load(&cache->home->inbox.count) > 0)
		receive(cache);
	if (count_in(cache, size_class) == 0)
		pin_store(&cache->bins[size_class + PIN_TOP],
			  stack->bottom + pin_home_take(cache->home, size_class, stack->bottom,
							pin_min(stack->capacity / 2U + 1,
								pin_batch_size(size_class))));
	*block = pin_bin_pop(&cache->bins[size_class], owner);
	if (*block)
		pin_map_note_own_slab(*block);
	return true;
}

struct pin_home *pin_own_home(struct pin_pool *pool)
{
	const struct pin_cache *cache = find_cache(pool);

	return cache && !is_bypassed() ? cache->home : &pool->home;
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
	if (pin_home_take(&pool->home, size_class, &slot, 1) == 0)
		return NULL;
	pin_store(slot.state, owner);
	return slot.block;
}

/* For a full stack.  Unless it grows, the blocks in its lower half go to their slabs: they have
 * waited longest, so the processor's cache has least of them. */
static void make_room(struct pin_cache *cache, unsigned int size_class)
	PIN_REQUIRES(pin_any_thread_lock)
{
	struct pin_stack *stack = &cache->stacks[size_class];
	pin_bin *top = &cache->bins[size_class + PIN_TOP];
	size_t kept = stack->capacity / 2;
	size_t given = stack->capacity - kept;

	if (pin_load(top) < end_of(cache, size_class))
		return;
	bool is_swing = stack->was_refilled;

	stack->was_refilled = false;
	if (grows_after_miss(cache, size_class, is_swing) || given == 0)
		return;
	pin_slabs_give(stack->bottom, given);
	memcpy(stack->bottom, stack->bottom + given, kept * sizeof(*stack->bottom));
	pin_store(top, stack->bottom + kept);
}

static void send_outbound(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	struct pin_stack *stack = &cache->stacks[PIN_OUTBOUND];

	if (stack->capacity == 0)
		set_capacity(cache, PIN_OUTBOUND, MOST_OUTBOUND);
	pin_inboxes_deliver(stack->bottom, count_in(cache, PIN_OUTBOUND));
	pin_store(&cache->bins[PIN_OUTBOUND + PIN_TOP], stack->bottom);
	cache->outbound_bytes = 0;
}

static bool push(struct pin_cache *cache, uint64_t entry, struct pin_slot slot)
{
	return pin_cache_is_foreign(cache, entry)
		       ? pin_cache_send(cache, pin_packed_class(entry), slot)
		       : pin_bin_push(&cache->bins[pin_packed_class(entry)], slot);
}

static bool make_room_and_push(struct pin_cache *cache, struct pin_slot slot)
{
	PIN_GUARD(pin_thread_lock(pin_own_thread));
	/* Read again: the area may have been retired before we had the lock. */
	uint64_t entry = pin_map_entry(slot.block);

	if (!open_cache(cache) || !pin_packed_home(entry))
		return false;
	if (pin_cache_is_foreign(cache, entry))
		send_outbound(cache);
	else
		make_room(cache, pin_packed_class(entry));
	return push(cache, entry, slot);
}

void pin_cache_free(struct pin_pool *pool, struct pin_slot slot)
{
	uint64_t entry = pin_map_entry(slot.block);
	struct pin_cache *cache = pin_packed_home(entry) ? own_cache(pool) : NULL;

	if (cache && (push(cache, entry, slot) || make_room_and_push(cache, slot)))
		return;
	pin_store(slot.state, 0);
	pin_slabs_give(&slot, 1);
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
	empty(cache);
	open_cache(cache); /* or its home would look vacant */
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
			hand_over(cache);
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
	const struct pin_stack *outbound = &cache->stacks[PIN_OUTBOUND];
	size_t bytes = cache->stash.bytes + pin_bytes_of(outbound->bottom + outbound->robbed,
							 count_in(cache, PIN_OUTBOUND));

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
