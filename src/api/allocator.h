/* allocator.h - an allocator is an owner's number, some traits and the pools that it shares. */
#ifndef PIN_ALLOCATOR_H
#define PIN_ALLOCATOR_H

#include "api/sources.h"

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
};

extern struct pin_allocator pin_default_allocator;

/* Resolves NULL, and sets the default allocator up on first use.  A destroyed allocator is a
 * fatal misuse of `function`. */
struct pin_allocator *pin_allocator_use(struct pin_allocator *allocator, const char *function,
					struct pin_error *error);

/* NULL for malloc. */
struct pin_allocator *pin_allocator_of(uint16_t owner);

void pin_allocators_fork(enum pin_fork_phase phase);

#endif
