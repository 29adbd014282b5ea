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
#include "heap/class.h"
#include "heap/map.h"
#include "heap/stash.h"

struct pin_pool;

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
enum { PIN_TOP = 0, PIN_FLOOR = PIN_CLASS_COUNT, PIN_CEILING = 2 * PIN_CLASS_COUNT };

/* One thread's cache for one pool.  It has copies of the tables that the fast paths read, which
 * so need no address but the cache's. */
struct pin_cache {
	pin_bin bins[3 * PIN_CLASS_COUNT];

	/* By an entry's low byte, and 0 unless that is cacheable.  For an offset into the slab, the
	 * upper half of offset * reciprocal is the block's index, and the lower half is below the
	 * reciprocal exactly when a block starts there. */
	uint32_t reciprocals[UINT8_MAX + 1];
	uint8_t classes_by_size[PIN_SIZE_STEPS];

	struct pin_pool *pool;
	struct pin_cache *next;
	const uint8_t *classes;  /* the table that its thread last copied */
	atomic_bool wants_stash; /* since its thread found the pool's lock taken */

	enum pin_cache_state state PIN_UNDER_THREAD;
	struct pin_stack {
		struct pin_slot *bottom; /* with a slot below, for a pop that backs out */
		uint16_t capacity;
		uint16_t robbed;   /* slots from the bottom */
		bool was_refilled; /* since it last overflowed */
		uint8_t swings;    /* from dry to overflowing, at this capacity */
	} stacks[PIN_CLASS_COUNT] PIN_UNDER_THREAD;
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

PIN_INLINE bool pin_bin_push(pin_bin *bin, void *block, pin_state_word *state)
{
	struct pin_slot *top = pin_load(&bin[PIN_TOP]);

	if (unlikely(top >= pin_load(&bin[PIN_CEILING])))
		return false;
	pin_store(state, 0);
	*top = (struct pin_slot){ block, state };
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

/* `entry` is the pointer's.  Whatever is not a live small block with nothing special about it,
 * and so every misuse, is left to the slow way.  The cache is that of the entry's pool.  A caller
 * whose blocks all lie in one pool can name their owner instead, and pass that pool's cache. */
PIN_INLINE bool pin_cache_try_push(struct pin_cache *cache, uint64_t entry, void *block,
				   uint16_t only_owner)
{
	size_t kind = (uint8_t)entry;
	uint32_t reciprocal = cache->reciprocals[kind];
	uint64_t product = (uint64_t)pin_packed_offset(entry, block) * reciprocal;

	if (unlikely((uint32_t)product >= reciprocal))
		return false;
	/* It is the next to be handed out, and its next user will write to it. */
	__builtin_prefetch(block, 1);
	pin_state_word *state = (pin_state_word *)pin_packed_record(entry) + (product >> 32);
	uint16_t found = pin_state_read(state);

	if (unlikely(only_owner ? found != only_owner : !pin_state_is_plain(found)))
		return false;
	return pin_bin_push(&cache->bins[kind - PIN_ENTRY_CACHEABLE], block, state);
}

/* Takes any pointer. */
PIN_INLINE bool pin_cache_try_free(void *block)
{
	uint64_t entry = pin_map_entry(block);
	struct pin_cache *cache = pin_own_thread->fast[pin_packed_pool(entry)];

	return likely(cache) && pin_cache_try_push(cache, entry, block, 0);
}

/* The slow ways.  The first gives NULL when the central has no block either. */
void *pin_cache_alloc(struct pin_pool *pool, unsigned int size_class, uint16_t owner);
void pin_cache_free(struct pin_pool *pool, unsigned int size_class, struct pin_slot slot);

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
