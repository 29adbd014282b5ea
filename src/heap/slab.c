/* slab.c - cut extents into small blocks, and pass those between threads in batches.
 *
 * Invariant: a slab always has a block out.  When the last comes back, its extent
 * returns to the pool, where any size can have it.  Extents become slabs and slabs extents under
 * the central's lock, so whoever has that lock finds free memory in one place or the other. */
#include "heap/slab.h"

#include "base/meta.h"

#include <string.h>

#define SLAB_BYTES (64 * PIN_KIB)
#define BATCH_BYTES (32 * PIN_KIB)
enum { LEAST_BATCH = 4, MOST_BATCH = 64, STACKED_BATCHES = 2, LEAST_BLOCKS = 8 };

size_t pin_batch_size(unsigned int size_class)
{
	return pin_clamp((uint32_t)BATCH_BYTES / (uint32_t)pin_class_size(size_class), LEAST_BATCH,
			 MOST_BATCH);
}

/* Slabs start as small as they can be and grow with their class, so a class that is little
 * used pins little. */
struct pin_want pin_slab_want(const struct pin_pool *pool, unsigned int size_class, bool is_least)
{
	size_t size = pin_class_size(size_class);
	size_t full = pin_min(pin_clamp(LEAST_BLOCKS * size, SLAB_BYTES, PIN_SLAB_MOST),
			      PIN_SLAB_BLOCKS * size);
	size_t share = is_least ? 0 : pin_load(&pool->centrals[size_class].slab_bytes) / 2;
	size_t bytes = pin_clamp(share, pin_round_up(size, PIN_GRANULE), full);
	/* The least number of whole granules that its blocks fill with nothing left over. */
	size_t exact = size * pin_max(PIN_GRANULE >> __builtin_ctzll(size), 1);

	bytes -= bytes % (bytes >= exact ? exact : size);
	return (struct pin_want){ .size = pin_round_up(bytes, PIN_GRANULE),
				  .alignment = PIN_GRANULE,
				  .slab_of = size };
}

static size_t record_size(size_t count)
{
	return sizeof(struct pin_slab) + (count + 1) * sizeof(pin_state_word);
}

static void offer(struct pin_central *central, struct pin_slab *slab)
	PIN_REQUIRES(pin_any_central_lock)
{
	if (!pin_load(&slab->extent->area->is_retired))
		pin_list_push(&central->partial, &slab->link);
}

/* Its first block goes to the caller.  Without memory for the record, the extent goes back. */
static bool create(struct pin_extent *extent, unsigned int size_class, struct pin_slot *first)
	PIN_REQUIRES(pin_any_central_lock)
{
	struct pin_pool *pool = extent->area->pool;
	struct pin_central *central = &pool->centrals[size_class];
	size_t count = extent->size / pin_class_size(size_class);
	struct pin_slab *slab = pin_meta_alloc(record_size(count));

	pin_assert_locked(pin_central_lock(central));
	pin_assert(count > 0 && count <= PIN_SLAB_BLOCKS && extent->size <= PIN_SLAB_MOST);
	if (!slab) {
		pin_pool_give(extent, 0);
		return false;
	}
	slab->extent = extent;
	slab->base = extent->base;
	slab->count = (uint16_t)count;
	slab->free_count = (uint16_t)(count - 1);
	for (size_t word = 0; word * 64 < count; word++)
		slab->free_bits[word] = UINT64_MAX >> pin_excess((word + 1) * 64, count);
	slab->free_bits[0] &= ~UINT64_C(1);
	*first = (struct pin_slot){ slab->base, slab->states };
	pin_pool_publish_slab(extent, slab, count,
			      pin_pack(slab->states, slab->base, pool->index, size_class));
	pin_add(&central->slab_bytes, extent->size);
	central->blocks_out++;
	if (slab->free_count > 0)
		offer(central, slab);
	return true;
}

static void destroy(struct pin_central *central, struct pin_slab *slab)
	PIN_REQUIRES(pin_any_central_lock)
{
	if (pin_is_linked(&slab->link))
		pin_list_remove(&slab->link);
	pin_sub(&central->slab_bytes, slab->extent->size);
	pin_pool_give(slab->extent, slab->count);
	pin_meta_free(pin_load(&slab->notes), slab->count * sizeof(uint32_t));
	pin_meta_free(slab, record_size(slab->count));
}

static size_t take_from_slab(struct pin_slab *slab, size_t size, struct pin_slot *slots,
			     size_t most) PIN_REQUIRES(pin_any_central_lock)
{
	size_t count = pin_min(most, slab->free_count);
	size_t word = 0;

	pin_assert(pin_is_linked(&slab->link));
	/* Backwards, so that the thread's stack hands them out in rising order. */
	for (struct pin_slot *slot = slots + count; slot-- > slots;) {
		while (slab->free_bits[word] == 0)
			word++;
		size_t index = word * 64 + (size_t)__builtin_ctzll(slab->free_bits[word]);

		slab->free_bits[word] &= slab->free_bits[word] - 1;
		*slot = (struct pin_slot){ slab->base + index * size, &slab->states[index] };
	}
	slab->free_count -= (uint16_t)count;
	if (slab->free_count == 0)
		pin_list_remove(&slab->link);
	return count;
}

static size_t take(struct pin_central *central, unsigned int size_class, struct pin_slot *slots,
		   size_t most) PIN_REQUIRES(pin_any_central_lock)
{
	size_t count = pin_min(most, central->stacked);

	if (count > 0) {
		central->stacked -= (uint32_t)count;
		memcpy(slots, central->stack + central->stacked, count * sizeof(*slots));
		return count;
	}
	while (count < most && central->partial.first)
		count += take_from_slab(
			pin_list_entry(central->partial.first, struct pin_slab, link),
			pin_class_size(size_class), slots + count, most - count);
	central->blocks_out += count;
	return count;
}

size_t pin_central_take(struct pin_pool *pool, unsigned int size_class, struct pin_slot *slots,
			size_t most)
{
	struct pin_central *central = &pool->centrals[size_class];

	PIN_GUARD(pin_central_lock(central));
	return take(central, size_class, slots, most);
}

static void *hand_out(struct pin_slot slot, const struct pin_want *want)
{
	pin_store(slot.state, want->owner);
	return slot.block;
}

void *pin_slab_create(struct pin_extent *extent, const struct pin_want *want)
{
	unsigned int size_class = pin_class_of(want->slab_of);
	struct pin_slot first;

	PIN_GUARD(pin_central_lock(&extent->area->pool->centrals[size_class]));
	return create(extent, size_class, &first) ? hand_out(first, want) : NULL;
}

void *pin_slabs_take(struct pin_pool *pool, struct pin_want *want, size_t looks)
{
	unsigned int size_class = pin_class_of(want->slab_of);
	struct pin_central *central = &pool->centrals[size_class];
	struct pin_slot slot = { 0 };

	PIN_GUARD(pin_central_lock(central));
	if (take(central, size_class, &slot, 1) > 0)
		return hand_out(slot, want);
	struct pin_extent *extent = pin_pool_take(pool, want, looks);

	return extent && create(extent, size_class, &slot) ? hand_out(slot, want) : NULL;
}

static void return_to_slabs(struct pin_central *central, const struct pin_slot *slots, size_t count)
	PIN_REQUIRES(pin_any_central_lock)
{
	pin_assert_locked(pin_central_lock(central));
	pin_assert(count <= central->blocks_out);
	for (size_t i = 0; i < count; i++) {
		struct pin_slab *slab = pin_slab_of(pin_map_entry(slots[i].block));
		size_t index = (size_t)(slots[i].state - slab->states);

		pin_assert(index < slab->count && !(slab->free_bits[index / 64] >> index % 64 & 1));
		pin_assert(pin_load(slots[i].state) == 0);
		slab->free_bits[index / 64] |= UINT64_C(1) << index % 64;
		if (++slab->free_count == slab->count)
			destroy(central, slab);
		else if (slab->free_count == 1)
			offer(central, slab);
	}
	central->blocks_out -= count;
}

void pin_slabs_give(struct pin_pool *pool, unsigned int size_class, const struct pin_slot *slots,
		    size_t count)
{
	struct pin_central *central = &pool->centrals[size_class];

	PIN_GUARD(pin_central_lock(central));
	return_to_slabs(central, slots, count);
}

void pin_central_give(struct pin_pool *pool, unsigned int size_class, const struct pin_slot *slots,
		      size_t count)
{
	struct pin_central *central = &pool->centrals[size_class];
	size_t capacity = STACKED_BATCHES * pin_batch_size(size_class);

	PIN_GUARD(pin_central_lock(central));
	if (!central->stack)
		central->stack = pin_meta_alloc(capacity * sizeof(*slots));
	if (!central->stack || central->stacked + count > capacity) {
		return_to_slabs(central, slots, count);
		return;
	}
	memcpy(central->stack + central->stacked, slots, count * sizeof(*slots));
	central->stacked += (uint32_t)count;
}

void pin_centrals_drain(struct pin_pool *pool)
{
	for (struct pin_central *central = pool->centrals;
	     central < pool->centrals + PIN_CLASS_COUNT; central++) {
		PIN_GUARD(pin_central_lock(central));
		return_to_slabs(central, central->stack, central->stacked);
		central->stacked = 0;
	}
}

void pin_centrals_withdraw(struct pin_pool *pool)
{
	for (struct pin_central *central = pool->centrals;
	     central < pool->centrals + PIN_CLASS_COUNT; central++) {
		PIN_GUARD(pin_central_lock(central));
		pin_list_for_each(struct pin_slab, slab, &central->partial, link)
			if (pin_load(&slab->extent->area->is_retired))
				pin_list_remove(&slab->link);
	}
}
