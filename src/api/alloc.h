/* alloc.h - the slow way that all the allocation routines share. */
#ifndef PIN_ALLOC_H
#define PIN_ALLOC_H

#include "api/allocator.h"

struct pin_alloc_call {
	const char *function;
	size_t size;
	size_t alignment;
	size_t credit; /* of the first allocator's pool_size, that the caller is about to free */
	size_t room;   /* if not 0, what the block may soon grow to */
	bool wants_zero;
	bool is_optional; /* a failure is neither reported nor made up for */
};

/* Tries the allocator and then its fallbacks, and reports a failure. */
void *pin_allocate(struct pin_allocator *allocator, struct pin_alloc_call *call);

#endif
