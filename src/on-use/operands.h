/* operands.h - the addresses that a call names, whatever the form of its parameters. */
#ifndef PIN_ON_USE_OPERANDS_H
#define PIN_ON_USE_OPERANDS_H

#include "on-use/entries.h"

enum access { READS, WRITES, NAMES };

/* Rows of `width` bytes, `pitch` apart, in layers that are `layer` apart. */
struct operand {
	struct pin_region *region;
	enum access access;
	char *start;
	size_t width;
	size_t height;
	size_t depth;
	size_t pitch;
	size_t layer;
	size_t span; /* from the first byte to the last */

	/* Only for a source in a batch that is to be read during the call: where the call has its
	 * address.  Beside an array the sizes are in its elements, and so too small. */
	uintptr_t *place_if_read_at_once;
	bool is_in_elements;
};

/* Calls `visit` for each operand in a block of ours, and returns how many there are.  One that the
 * driver should refuse, or that leaves its region, comes as NAMES. */
size_t for_each_operand(struct call *call, void (*visit)(const struct operand *, void *),
			void *arg);

/* The quick way to find that a call has none. */
bool names_our_memory(struct call *call);

static inline size_t bytes_of(const struct operand *operand)
{
	return operand->width * operand->height * operand->depth;
}

/* Where a copy that is no batch writes, or 0 if that is an array. */
uintptr_t destination_of(struct call *call);

#endif
