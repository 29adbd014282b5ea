/* allocator.h - an allocator is an owner's number, some traits and the pools that it shares. */
#ifndef PIN_ALLOCATOR_H
#define PIN_ALLOCATOR_H

#include "api/sources.h"
#include "base/ranges.h"
#include "engine/fork.h"
#include "heap/cache.h"

/* Records are never freed, so that the use of a destroyed one can be told. */
struct pin_allocator {
	/* The pool's index if a thread cache alone can serve it, or else 0.  Stored last, with
	 * release, as the default allocator may be set up while others are calling. */
	_Atomic uint8_t fast_pool;
	_Atomic uint16_t owner;
	_Atomic uint64_t serial; /* 0 while destroyed, or not yet set up */

	size_t alignment;
	size_t pool_size; /* 0 for no cap */
	_Atomic size_t used;
	pin_trait_value_t fallback;
	bool is_lenient; /* a failure only means a pageable block; a front end may set this */
	struct pin_allocator *next; /* fb_data */
	uint64_t next_serial;
	struct pin_sources sources;
	struct pin_link link PIN_GUARDED_BY(pin_allocators_lock); /* among the spares */
	struct pin_span span PIN_GUARDED_BY(pin_allocators_lock);

	/* Every block that it has served, so that destroying it need not search whole pools.  That
	 * ends, and the fast path opens, once it has served enough to pay for a search. */
	atomic_bool is_listing;
	size_t listed PIN_GUARDED_BY(pin_allocators_lock);
	struct pin_served *served PIN_GUARDED_BY(pin_allocators_lock);
};

extern struct pin_allocator pin_default_allocator;

/* Resolves NULL, and sets the default allocator up on first use.  A destroyed allocator is a
 * fatal misuse of `function`. */
struct pin_allocator *pin_allocator_use(struct pin_allocator *allocator, const char *function,
					struct pin_error *error);

void pin_allocator_list_block(struct pin_allocator *allocator, void *block);

/* For each new block that did not come by the fast path. */
static inline void pin_allocator_note_block(struct pin_allocator *allocator, void *block)
{
	if (unlikely(pin_load(&allocator->is_listing)))
		pin_allocator_list_block(allocator, block);
}

/* NULL for an owner that is no allocator. */
struct pin_allocator *pin_allocator_of(uint16_t owner);

/* May decline, with nothing changed, in favour of pin_alloc.  The allocator is not NULL. */
PIN_INLINE void *pin_try_alloc(size_t size, pin_allocator_t *allocator)
{
	size_t pool = atomic_load_explicit(&allocator->fast_pool, memory_order_acquire);

	if (unlikely(size - 1 >= PIN_SMALL_MOST))
		return NULL;
	return pin_cache_try_alloc(pool, size, pin_load(&allocator->owner));
}

#endif
