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

/* Room for a changed copy of a call's parameters. */
union parameters {
	struct cuda_copy_2d flat;
	struct cuda_copy_3d deep;
};

/* Packs the source's rows into `stage`, and makes the call read from there. */
void move_source(struct call *call, const struct operand *source, char *stage,
		 union parameters *room);

#endif
