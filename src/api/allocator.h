/* allocator.h - an allocator is an owner's number, some traits and the pools that it shares. */
#ifndef PIN_ALLOCATOR_H
#define PIN_ALLOCATOR_H

#include "api/sources.h"

#define PIN_LISTED_BLOCKS 16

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
	struct pin_allocator *next_spare;

	/* Its first blocks, so that destroying a little-used one need not search whole pools. There
	 * is no fast path until the count has passed the array's length. */
	_Atomic uint32_t block_count;
	void *first_blocks[PIN_LISTED_BLOCKS];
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
	if (unlikely(pin_load(&allocator->block_count) <= PIN_LISTED_BLOCKS))
		pin_allocator_list_block(allocator, block);
}

/* NULL for malloc. */
struct pin_allocator *pin_allocator_of(uint16_t owner);

void pin_allocators_fork(enum pin_fork_phase phase);

#endif
