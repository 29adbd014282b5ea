/* cache.h - each thread's stacks of free small blocks, and the fast paths over them.
 *
 * Its thread pushes and pops with no lock and no atomic read-modify-write, and yet
 * another thread can empty its cache, even while it sleeps.  A pop first lowers
 * `top` and then checks `floor`.  A robber first raises `floor`, then makes every
 * thread pass a barrier, then reads `top`.  So either the robber sees the pop, or
 * the pop sees the robber and backs out. */
#ifndef PIN_CACHE_H
#define PIN_CACHE_H

#include "base/list.h"
#include "base/lock.h"
#include "heap/home.h"
#include "heap/stash.h"

/* The lock of the thread that a cache belongs to; see PIN_KNOWN_AS. */
extern struct pin_lock pin_any_thread_lock;
#define PIN_UNDER_THREAD PIN_GUARDED_BY(pin_any_thread_lock)

extern struct pin_lock pin_threads_lock;

enum pin_cache_state {
	PIN_CACHE_CLOSED, /* and empty */
	PIN_CACHE_OPEN,
	PIN_CACHE_ROBBED /* closed; what is left must go back to its slabs */
};

/* A bin is three pointers: its top, which its thread alone writes, and its floor and ceiling,
 * which are under the thread's lock and in a closed cache stop everything.  They lie far apart,
 * so that bins are one word apart and are reached with no multiplication. */
typedef _Atomic(struct pin_slot *) pin_bin;

/* After the bin of each size class comes one for blocks of any size that are on their way to other
 * homes.  It is full when it has so many bytes, if not before. */
enum { PIN_OUTBOUND = PIN_CLASS_COUNT, PIN_BIN_COUNT };
#define PIN_OUTBOUND_BYTES (64 * PIN_KIB)

enum { PIN_TOP = 0, PIN_FLOOR = PIN_BIN_COUNT, PIN_CEILING = 2 * PIN_BIN_COUNT };

/* One thread's cache for one pool.  It has copies of the tables that the fast paths read, which
 * so need no address but the cache's. */
struct pin_cache {
	pin_bin bins[3 * PIN_BIN_COUNT];
	size_t home_bits;      /* as the entries of its home's slabs have them */
	size_t outbound_bytes; /* which its thread alone uses */

	/* For an offset into a slab, the upper half of offset * reciprocal is the block's index,
	 * and the lower half is below the reciprocal exactly when a block starts there. */
	uint32_t reciprocals[PIN_CLASS_COUNT];
	uint16_t sizes[PIN_CLASS_COUNT];
	uint8_t classes_by_size[PIN_SIZE_STEPS];

	struct pin_pool *pool;
	struct pin_home *home;
	struct pin_cache *next;
	const uint8_t *classes;  /* the table that its thread last copied */
	atomic_bool wants_stash; /* since its thread found the pool's lock taken */

	enum pin_cache_state state PIN_UNDER_THREAD;
	struct pin_stack {
		struct pin_slot *bottom; /* with a slot below, for a pop that backs out */
		uint16_t capacity;
		uint16_t robbed;   /* slots from the bottom */
		bool was_refilled; /* since it last overflowed */
		uint8_t misses;    /* that count towards its growth, at this capacity */
	} stacks[PIN_BIN_COUNT] PIN_UNDER_THREAD;
	struct pin_slot no_slots[1]; /* the bottom's neighbour, for a stack with no capacity */
	struct pin_stash stash PIN_UNDER_THREAD;
};

/* Outlives its thread, to be used by another. */
struct pin_thread {
	struct pin_cache *fast[PIN_POOL_LIMIT]; /* by pool; NULL sends a call the slow way */
	struct pin_lock lock;
	struct pin_cache *caches PIN_UNDER_THREAD; /* which the thread alone adds to */
	struct pin_link link PIN_GUARDED_BY(pin_threads_lock);

	/* 0 once a fork has changed it and the id. */
	int process PIN_GUARDED_BY(pin_threads_lock);
	int id PIN_GUARDED_BY(pin_threads_lock);
	bool is_orphan PIN_GUARDED_BY(pin_threads_lock); /* its thread did not survive a fork */
};

/* A thread without one points to a shared one that has no caches. */
extern PIN_PRIVATE PIN_TLS struct pin_thread *pin_own_thread;

/* It declines every pointer. */
extern struct pin_cache pin_no_cache;

/* A thread's way to one of its caches, which spares a fast path the search for it. */
struct pin_shortcut {
	size_t size_limit; /* of requests; 0 if it serves only frees */
	struct pin_cache *cache;
};

#define PIN_NO_SHORTCUT                \
	{                              \
		.cache = &pin_no_cache \
	}

/* To the cache that this thread last freed an allocator's block to. */
extern PIN_PRIVATE PIN_TLS struct pin_shortcut pin_recent;

PIN_INLINE void *pin_bin_pop(pin_bin *bin, uint16_t owner)
{
	struct pin_slot *top = pin_load(&bin[PIN_TOP]) - 1;

	/* Release, here and below, paired with the robber's acquire: publishes the slots. */
	atomic_store_explicit(&bin[PIN_TOP], top, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(top < pin_load(&bin[PIN_FLOOR]))) {
		atomic_store_explicit(&bin[PIN_TOP], top + 1, memory_order_release);
		return NULL;
	}
	void *block = top->block;

	pin_store(top->state, owner);
	if (!block)
		__builtin_unreachable();
	return block;
}

PIN_INLINE bool pin_bin_push(pin_bin *bin, struct pin_slot slot)
{
	struct pin_slot *top = pin_load(&bin[PIN_TOP]);

	if (unlikely(top >= pin_load(&bin[PIN_CEILING])))
		return false;
	pin_store(slot.state, 0);
	*top = slot;
	atomic_store_explicit(&bin[PIN_TOP], top + 1, memory_order_release);
	return true;
}

/* NULL means that the slow way must be taken.  The size is at most PIN_SMALL_MOST. */
PIN_INLINE void *pin_cache_try_pop(struct pin_cache *cache, size_t size, uint16_t owner)
{
	return pin_bin_pop(&cache->bins[cache->classes_by_size[pin_size_step(size)]], owner);
}

PIN_INLINE void *pin_cache_try_alloc(size_t pool, size_t size, uint16_t owner)
{
	struct pin_cache *cache = pin_own_thread->fast[pool];

	return likely(cache) ? pin_cache_try_pop(cache, size, owner) : NULL;
}

/* Finds the state word of a pointer into a slab, and gives whether that is a live block with
 * nothing special about it.  With `only_owner`, the block must have that owner. */
PIN_INLINE bool pin_cache_vet(const struct pin_cache *cache, size_t size_class, uint64_t entry,
			      struct pin_slot *slot, uint16_t only_owner)
{
	uint32_t reciprocal = cache->reciprocals[size_class];
	uint64_t product = (uint64_t)pin_packed_offset(entry, slot->block) * reciprocal;

	if (unlikely((uint32_t)product >= reciprocal))
		return false;
	slot->state = (pin_state_word *)pin_packed_record(entry) + (product >> 32);
	uint16_t found = pin_state_read(slot->state);

	return likely(only_owner ? found == only_owner : pin_state_is_plain(found));
}

/* Takes any pointer with its entry, and any cache of this thread.  Whatever is not a plain live
 * block of that cache's home, and so every misuse, is declined. */
PIN_INLINE bool pin_cache_try_push(struct pin_cache *cache, uint64_t entry, void *block,
				   uint16_t only_owner)
{
	size_t size_class = (uint16_t)entry - cache->home_bits;
	struct pin_slot slot = { .block = block };

	if (unlikely(size_class >= PIN_CLASS_COUNT) ||
	    !pin_cache_vet(cache, size_class, entry, &slot, only_owner))
		return false;
	/* It is the next to be handed out, and its next user will write to it. */
	__builtin_prefetch(block, 1);
	return pin_bin_push(&cache->bins[size_class], slot);
}

PIN_INLINE bool pin_cache_is_foreign(const struct pin_cache *cache, uint64_t entry)
{
	return (uint16_t)entry - cache->home_bits >= PIN_CLASS_COUNT && pin_packed_home(entry) != 0;
}

PIN_INLINE bool pin_cache_send(struct pin_cache *cache, size_t size_class, struct pin_slot slot)
{
	size_t bytes = cache->outbound_bytes + cache->sizes[size_class];

	if (unlikely(bytes > PIN_OUTBOUND_BYTES) || !pin_bin_push(&cache->bins[PIN_OUTBOUND], slot))
		return false;
	cache->outbound_bytes = bytes;
	return true;
}

/* The same for a block of another home.  The cache is that of the entry's pool.  A caller whose
 * blocks all lie in one pool can name their owner instead, and pass that pool's cache. */
PIN_INLINE bool pin_cache_try_send(struct pin_cache *cache, uint64_t entry, void *block,
				   uint16_t only_owner)
{
	struct pin_slot slot = { .block = block };

	return likely(pin_cache_is_foreign(cache, entry)) &&
	       pin_cache_vet(cache, pin_packed_class(entry), entry, &slot, only_owner) &&
	       pin_cache_send(cache, pin_packed_class(entry), slot);
}

/* This thread's cache for the pool of a slab's entry, or NULL. */
PIN_INLINE struct pin_cache *pin_cache_for(uint64_t entry)
{
	return pin_own_thread->fast[pin_pool_of_home[pin_packed_home(entry)]];
}

/* Takes any pointer. */
PIN_INLINE bool pin_cache_try_free(void *block)
{
	uint64_t entry = pin_map_entry(block);
	struct pin_cache *cache = pin_cache_for(entry);

	return cache && (pin_cache_try_push(cache, entry, block, 0) ||
			 pin_cache_try_send(cache, entry, block, 0));
}

/* The slow ways.  The first gives NULL when the thread's home has no block either. */
void *pin_cache_alloc(struct pin_pool *pool, unsigned int size_class, uint16_t owner);
void pin_cache_free(struct pin_pool *pool, struct pin_slot slot);

/* Where this thread's new slabs go. */
struct pin_home *pin_own_home(struct pin_pool *pool);

/* Large blocks pass through a cache only while threads meet at the pool's lock, so a pool with one
 * user stays as compact as it can be.  Returns whether the stash was closed before. */
bool pin_cache_open_stash(struct pin_pool *pool);

/* These give NULL and false where the pool must be asked. */
void *pin_cache_alloc_large(struct pin_pool *pool, size_t size, uint16_t owner);
bool pin_cache_free_large(struct pin_extent *extent);

/* Returns this thread's cached blocks of one pool to their slabs. */
void pin_cache_flush(struct pin_pool *pool);

/* Cached blocks can keep a whole area from being seen to be idle.  So caches are bypassed
 * while such areas alone could break a PINALLOC_CACHE_MAX that the user has set. */
bool pin_caches_endanger_cap(void);

#endif
