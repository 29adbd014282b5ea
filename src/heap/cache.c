/* cache.c - make, refill, flush, rob and retire thread caches. */
#include "heap/cache.h"

#include "base/meta.h"
#include "base/settings.h"
#include "heap/slab.h"
#include "heap/sweep.h"

#include <string.h>
#include <unistd.h>

#define MOST_STACKED_BYTES (256 * PIN_KIB)
enum { MOST_STACKED = 2047, SWINGS_TO_GROW = 4, LOOKS_FOR_ENDED = 2 };

static struct pin_thread not_yet; /* for a thread that has not needed one */
static struct pin_thread no_more; /* for one that is exiting */
static struct pin_cache no_cache;

PIN_TLS struct pin_thread *pin_own_thread = &not_yet;
PIN_TLS struct pin_shortcut pin_malloc_shortcut = { .cache = &no_cache };

struct pin_lock pin_threads_lock = { .rank = PIN_RANK_THREAD_LIST };
static struct pin_queue threads PIN_GUARDED_BY(pin_threads_lock);

/* Their caches are closed. */
static struct pin_list spare_threads PIN_GUARDED_BY(pin_threads_lock);
static atomic_bool has_opened;
static atomic_bool has_stashed;

static struct pin_lock *lock_of(struct pin_thread *thread) PIN_KNOWN_AS(pin_any_thread_lock)
{
	return &thread->lock;
}

void pin_close_shortcut(void)
{
	pin_malloc_shortcut = (struct pin_shortcut){ .cache = &no_cache };
}

static struct pin_slot *end_of(const struct pin_cache *cache, unsigned int size_class)
	PIN_REQUIRES(pin_any_thread_lock)
{
	return cache->stacks[size_class].bottom + cache->stacks[size_class].capacity;
}

/* Unless the cache is open, its floors and ceilings trade places. */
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

/* Only the owner may, or anyone once the owner is gone. */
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

static void empty_all(struct pin_thread *thread, bool may_share)
{
	PIN_GUARD(lock_of(thread));
	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next)
		empty(cache, may_share && cache->state == PIN_CACHE_OPEN && !is_bypassed()
				     ? pin_central_give
				     : pin_slabs_give);
}

static void keep_as_spare(struct pin_thread *thread) PIN_REQUIRES(pin_threads_lock)
{
	pin_queue_remove(&threads, &thread->link);
	pin_list_push(&spare_threads, &thread->link);
	thread->is_orphan = false;
}

void pin_thread_leave(void)
{
	struct pin_thread *thread = pin_own_thread;

	pin_own_thread = &no_more;
	pin_close_shortcut();
	/* A reused stack may bring the key of a thread that set it too late. */
	if (thread == &not_yet || thread == &no_more)
		return;
	empty_all(thread, true);
	PIN_GUARD(&pin_threads_lock);
	keep_as_spare(thread);
}

bool pin_thread_is_new(void)
{
	return pin_own_thread == &not_yet;
}

/* A thread that first calls us after its destructors, as a detached one does when glibc frees old
 * stacks from it, never leaves.  So look for such a one before making a record, each time further
 * along the list. */
static void collect_ended(void) PIN_REQUIRES(pin_threads_lock)
{
	for (int look = 0; look < LOOKS_FOR_ENDED && threads.list.first && !spare_threads.first;
	     look++) {
		struct pin_thread *thread =
			pin_list_entry(threads.list.first, struct pin_thread, link);

		pin_queue_remove(&threads, &thread->link);
		pin_queue_append(&threads, &thread->link);
		if (pin_sys_thread_has_ended(thread->process, thread->id)) {
			empty_all(thread, false);
			keep_as_spare(thread);
		}
	}
}

bool pin_thread_enrol(void)
{
	PIN_GUARD(&pin_threads_lock);
	if (!PIN_BUILT_WITH_TSAN) /* which cannot see that a thread's end orders its writes */
		collect_ended();
	struct pin_thread *thread = pin_list_entry(spare_threads.first, struct pin_thread, link);

	if (thread)
		pin_list_remove(&thread->link);
	else if ((thread = pin_meta_alloc(sizeof(*thread))))
		pin_lock_init(&thread->lock, PIN_RANK_THREAD);
	if (thread) {
		thread->process = getpid();
		thread->id = pin_thread_id();
		pin_queue_append(&threads, &thread->link);
		pin_own_thread = thread;
	}
	return thread != NULL;
}

static PIN_COLD struct pin_cache *add_cache(struct pin_thread *thread, struct pin_pool *pool)
{
	struct pin_cache *cache = pin_meta_alloc(sizeof(*cache));

	if (!cache)
		return NULL;
	PIN_GUARD(lock_of(thread));
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++) {
		cache->reciprocals[PIN_ENTRY_CACHEABLE | size_class] =
			(uint32_t)(UINT32_MAX / pin_class_size(size_class) + 1);
		cache->stacks[size_class].bottom = cache->no_slots + 1;
		pin_store(&cache->bins[size_class + PIN_TOP], cache->no_slots + 1);
	}
	set_state(cache, PIN_CACHE_CLOSED);
	memcpy(cache->classes_by_size, pin_classes_by_size, sizeof(pin_classes_by_size));
	cache->pool = pool;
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
	if (unlikely(pin_own_thread == &not_yet || pin_own_thread == &no_more))
		return NULL;
	return find_cache(pool) ?: add_cache(pin_own_thread, pool);
}

/* Returns whether the owner may use its cache. */
static bool open_cache(struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	pin_assert_locked(lock_of(pin_own_thread));
	if (unlikely(cache->state == PIN_CACHE_ROBBED))
		empty(cache, pin_slabs_give);
	if (unlikely(is_bypassed()))
		return false;
	if (unlikely(cache->state == PIN_CACHE_CLOSED)) {
		set_state(cache, PIN_CACHE_OPEN);
		pin_store(&has_opened, true);
	}
	return true;
}

/* Gives a stack two batches, or twice what it has.  The cache is open, under the owner's lock. */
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
	PIN_GUARD(lock_of(pin_own_thread));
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

	if (block || (cache && refill_and_pop(cache, size_class, owner, &block)))
		return block;
	if (pin_central_take(pool, size_class, &slot, 1) == 0)
		return NULL;
	pin_store(slot.state, owner);
	return slot.block;
}

/* A stack that keeps running dry and over is too small for the thread's swings.  Otherwise those at
 * the bottom go: they have waited longest, so the processor's cache has least of them. */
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
	PIN_GUARD(lock_of(pin_own_thread));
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

/* A user's cap on idle memory could not see the areas that a stash keeps. */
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
	PIN_GUARD(lock_of(pin_own_thread));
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
	PIN_GUARD(lock_of(pin_own_thread));
	/* Under the lock, so that a retirement either shows here or finds the block. */
	if (!open_cache(cache) || pin_load(&area->is_retired) || pin_load(&area->is_altered) ||
	    area->is_vast)
		return false;
	if (!pin_load(&has_stashed))
		pin_store(&has_stashed, true);
	return pin_stash_put(&cache->stash, extent);
}

bool pin_caches_close_stashes(void)
{
	bool had_blocks = false;

	if (!pin_load(&has_stashed))
		return false;
	PIN_GUARD(&pin_threads_lock);
	pin_store(&has_stashed, false);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		PIN_GUARD(lock_of(thread));
		for (struct pin_cache *cache = thread->caches; cache; cache = cache->next) {
			had_blocks |= cache->stash.bytes > 0;
			close_stash(cache);
		}
	}
	return had_blocks;
}

void pin_cache_flush(struct pin_pool *pool)
{
	struct pin_cache *cache = find_cache(pool);

	if (!cache)
		return;
	PIN_GUARD(lock_of(pin_own_thread));
	empty(cache, pin_slabs_give);
}

/* Returns whether the thread has caches that are not known to be empty. */
static bool close_all(struct pin_thread *thread) PIN_REQUIRES(pin_any_thread_lock)
{
	bool has_blocks = false;

	for (struct pin_cache *cache = thread->caches; cache; cache = cache->next) {
		if (cache->state == PIN_CACHE_OPEN)
			set_state(cache, PIN_CACHE_ROBBED);
		has_blocks |= cache->state == PIN_CACHE_ROBBED;
	}
	return has_blocks;
}

static void empty_own_and_orphans(void) PIN_REQUIRES(pin_threads_lock)
{
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		if (thread == pin_own_thread || thread->is_orphan)
			empty_all(thread, false);
		if (thread->is_orphan)
			keep_as_spare(thread);
	}
}

/* Where the kernel offers no barrier, each owner returns the blocks on its next call. */
void pin_caches_rob(void)
{
	bool has_victims = false;
	PIN_KEEP_ERRNO;

	PIN_GUARD(&pin_threads_lock);
	pin_store(&has_opened, false);
	empty_own_and_orphans();
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		PIN_GUARD(lock_of(thread));
		has_victims |= close_all(thread);
	}
	if (has_victims && pin_sys_fence_all_threads()) {
		/* Only we close the caches of others, so one that is robbed now was before the
		 * barrier. */
		pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
			PIN_GUARD(lock_of(thread));
			for (struct pin_cache *cache = thread->caches; cache; cache = cache->next)
				if (cache->state == PIN_CACHE_ROBBED)
					hand_over(cache, pin_slabs_give);
		}
	}
}

static size_t bytes_in(const struct pin_cache *cache) PIN_REQUIRES(pin_any_thread_lock)
{
	size_t bytes = cache->stash.bytes;

	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
		bytes += count_in(cache, size_class) * pin_class_size(size_class);
	return bytes;
}

size_t pin_cached_bytes(const struct pin_pool *only)
{
	size_t bytes = 0;

	PIN_GUARD(&pin_threads_lock);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		PIN_GUARD(lock_of(thread));
		for (const struct pin_cache *cache = thread->caches; cache; cache = cache->next)
			if (!only || cache->pool == only)
				bytes += bytes_in(cache);
	}
	return bytes;
}

bool pin_caches_may_have_blocks(void)
{
	return pin_load(&has_opened);
}

void pin_caches_orphan_others(void)
{
	pin_vouch_for(&pin_threads_lock);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link)
		thread->is_orphan = thread != pin_own_thread;
}

static void inherit(struct pin_thread *thread) PIN_REQUIRES(pin_threads_lock)
{
	pin_vouch_for(lock_of(thread));
	thread->process = 0;
	if (thread == pin_own_thread)
		close_all(thread);
}

/* The spare records are locked too, as an older fork handler that allocates can move a record from
 * either list to the other. */
void pin_caches_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_PREPARE)
		pin_lock_over_fork(&pin_threads_lock, phase);
	pin_vouch_for(&pin_threads_lock);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		if (phase == PIN_FORK_CHILD)
			inherit(thread);
		pin_lock_over_fork(lock_of(thread), phase);
	}
	pin_list_for_each(struct pin_thread, thread, &spare_threads, link)
		pin_lock_over_fork(lock_of(thread), phase);
	if (phase != PIN_FORK_PREPARE)
		pin_lock_over_fork(&pin_threads_lock, phase);
}
