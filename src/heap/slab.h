/* slab.h - extents cut into small blocks, which leave and come back in batches. */
#ifndef PIN_SLAB_H
#define PIN_SLAB_H

#include "heap/area.h"

#define PIN_SLAB_BLOCKS 512

struct pin_slab {
	struct pin_extent *extent;
	char *base;
	_Atomic(struct pin_home *) home; /* changes under the locks of the old one and the new */
	struct pin_link link PIN_UNDER_HOME;
	uint16_t count;
	uint16_t free_count PIN_UNDER_HOME;
	uint16_t block_size;
	uint8_t size_class;
	_Atomic(uint32_t *) notes; /* see pin_block_note(); made on first use */
	uint64_t free_bits[PIN_SLAB_BLOCKS / 64] PIN_UNDER_HOME;

	/* The map points here.  One more than `count`, for the leftover at the slab's end. */
	_Alignas(32) pin_state_word states[];
};

static inline struct pin_slab *pin_slab_of(uint64_t entry)
{
	return PIN_CONTAINER_OF(pin_packed_record(entry), struct pin_slab, states);
}

/* How many blocks move between a thread's stack and the slabs at a time. */
size_t pin_batch_size(unsigned int size_class);

/* The extent to ask for when the home has no block. */
struct pin_want pin_slab_want(struct pin_home *home, unsigned int size_class, bool is_least);

/* These give one live block for such a want, or NULL.  The first takes it from the want's home,
 * from a slab that another home can spare, or from a new slab in the pool's free extents.  The
 * second makes a slab of an extent that has been taken, or gives that back. */
void *pin_slabs_take(struct pin_want *want, size_t looks);
void *pin_slab_create(struct pin_extent *extent, const struct pin_want *want);

/* Returns how many slots it filled. */
size_t pin_home_take(struct pin_home *home, unsigned int size_class, struct pin_slot *slots,
		     size_t most);

/* Returns blocks of any sizes and homes to their slabs, and a slab with no block out to its pool.
 * The slots are overwritten. */
void pin_slabs_give(struct pin_slot *slots, size_t count);

/* Stops handing out the blocks of slabs in retired areas. */
void pin_slabs_withdraw(struct pin_pool *pool);

#endif
