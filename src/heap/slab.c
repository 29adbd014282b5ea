/* slab.c - cut extents into small blocks, and hand those out and take them back in batches.
 *
 * Invariant: a slab always has a block out.  When the last comes back, its extent
 * returns to the pool, where any size can have it.  Extents become slabs and slabs extents under
 * a home's lock, so whoever has all those locks finds free memory in one place or the other. */
#include "heap/slab.h"

#include "base/meta.h"
#include "heap/sweep.h"

#define SLAB_BYTES (64 * PIN_KIB)
#define BATCH_BYTES (32 * PIN_KIB)
enum { LEAST_BATCH = 4, MOST_BATCH = 64, LEAST_BLOCKS = 8, KEPT_SHARE = 16 };

size_t pin_batch_size(unsigned int size_class)
{
	return pin_clamp((uint32_t)BATCH_BYTES / (uint32_t)pin_class_size(size_class), LEAST_BATCH,
			 MOST_BATCH);
}

/* Slabs start as small as they can be and grow with their class, so a class that is little
 * used pins little. */
struct pin_want pin_slab_want(struct pin_home *home, unsigned int size_class, bool is_least)
{
	size_t size = pin_class_size(size_class);
	size_t full = pin_min(pin_clamp(LEAST_BLOCKS * size, SLAB_BYTES, PIN_SLAB_MOST),
			      PIN_SLAB_BLOCKS * size);
	size_t share = is_least ? 0 : pin_load(&home->shelves[size_class].slab_bytes) / 2;
	size_t bytes = pin_clamp(share, pin_round_up(size, PIN_GRANULE), full);
	/* The least number of whole granules that its blocks fill with nothing left over. */
	size_t exact = size * pin_max(PIN_GRANULE >> __builtin_ctzll(size), 1);

	bytes -= bytes % (bytes >= exact ? exact : size);
	return (struct pin_want){ .size = pin_round_up(bytes, PIN_GRANULE),
				  .alignment = PIN_GRANULE,
				  .slab_of = size,
				  .home = home };
}

static size_t record_size(size_t count)
{
	return sizeof(struct pin_slab) + (count + 1) * sizeof(pin_state_word);
}

static struct pin_shelf *shelf_of(const struct pin_slab *slab)
{
	return &pin_load(&slab->home)->shelves[slab->size_class];
}

/* Every writer has the home's lock, so this needs no atomic addition. */
static void add_to(_Atomic size_t *figure, size_t change) PIN_REQUIRES(pin_any_home_lock)
{
	pin_store(figure, pin_load(figure) + change);
}

static size_t unused_in(const struct pin_slab *slab) PIN_REQUIRES(pin_any_home_lock)
{
	return slab->extent->size - (size_t)(slab->count - slab->free_count) * slab->block_size;
}

static void offer(struct pin_slab *slab) PIN_REQUIRES(pin_any_home_lock)
{
	if (slab->free_count > 0 && !pin_load(&slab->extent->area->is_retired))
		pin_list_push(&shelf_of(slab)->partial, &slab->link);
}

static void shelve(struct pin_slab *slab, struct pin_home *home) PIN_REQUIRES(pin_any_home_lock)
{
	pin_assert_locked(pin_home_lock(home));
	/* Release, paired with the acquire in pin_slabs_give(): publishes the home's lock. */
	atomic_store_explicit(&slab->home, home, memory_order_release);
	add_to(&shelf_of(slab)->slab_bytes, slab->extent->size);
	add_to(&shelf_of(slab)->unused_bytes, unused_in(slab));
	offer(slab);
}

static void unshelve(struct pin_slab *slab) PIN_REQUIRES(pin_any_home_lock)
{
	pin_assert_locked(pin_home_lock(pin_load(&slab->home)));
	if (pin_is_linked(&slab->link))
		pin_list_remove(&slab->link);
	add_to(&shelf_of(slab)->slab_bytes, -slab->extent->size);
	add_to(&shelf_of(slab)->unused_bytes, -unused_in(slab));
}

/* Gives its first block.  Without memory for the record, the extent goes back. */
static void *create(struct pin_extent *extent, const struct pin_want *want)
	PIN_REQUIRES(pin_any_home_lock)
{
	size_t count = extent->size / want->slab_of;
	struct pin_slab *slab = pin_meta_alloc(record_size(count));

	pin_assert(count > 0 && count <= PIN_SLAB_BLOCKS && extent->size <= PIN_SLAB_MOST);
	if (!slab) {
		pin_pool_give(extent, 0);
		return NULL;
	}
	slab->extent = extent;
	slab->base = extent->base;
	slab->count = (uint16_t)count;
	slab->free_count = (uint16_t)(count - 1);
	slab->block_size = (uint16_t)want->slab_of;
	slab->size_class = (uint8_t)pin_class_of(want->slab_of);
	for (size_t word = 0; word * 64 < count; word++)
		slab->free_bits[word] = UINT64_MAX >> pin_excess((word + 1) * 64, count);
	slab->free_bits[0] &= ~UINT64_C(1);
	pin_store(&slab->states[0], want->owner);
	shelve(slab, want->home);
	shelf_of(slab)->has_lost_slab = false;
	pin_pool_publish_slab(
		extent, slab, count,
		pin_pack(slab->states, slab->base, want->home->index, slab->size_class));
	return slab->base;
}

static void destroy(struct pin_slab *slab) PIN_REQUIRES(pin_any_home_lock)
{
	unshelve(slab);
	pin_pool_give(slab->extent, slab->count);
	pin_meta_free(pin_load(&slab->notes), slab->count * sizeof(uint32_t));
	pin_meta_free(slab, record_size(slab->count));
}

/* Fills the slots below `end`, backwards, so that a stack hands them out in rising order. */
static size_t take_from_slab(struct pin_slab *slab, struct pin_slot *end, size_t most)
	PIN_REQUIRES(pin_any_home_lock)
{
	size_t count = pin_min(most, slab->free_count);
	struct pin_slot *last = end - count;
	size_t size = slab->block_size;
	char *base = slab->base;

	pin_assert(pin_is_linked(&slab->link));
	for (size_t word = 0; end > last; word++) {
		uint64_t bits = slab->free_bits[word];

		for (; bits && end > last; bits &= bits - 1) {
			size_t index = word * 64 + (size_t)__builtin_ctzll(bits);

			*--end = (struct pin_slot){ base + index * size, &slab->states[index] };
		}
		slab->free_bits[word] = bits;
	}
	slab->free_count -= (uint16_t)count;
	add_to(&shelf_of(slab)->unused_bytes, -(count * size));
	if (slab->free_count == 0)
		pin_list_remove(&slab->link);
	return count;
}

static size_t take(struct pin_shelf *shelf, struct pin_slot *slots, size_t most)
	PIN_REQUIRES(pin_any_home_lock)
{
	size_t count = 0;

	while (count < most && shelf->partial.first) {
		struct pin_slab *slab = pin_list_entry(shelf->partial.first, struct pin_slab, link);
		size_t more = pin_min(most - count, slab->free_count);

		count += take_from_slab(slab, slots + count + more, more);
	}
	return count;
}

size_t pin_home_take(struct pin_home *home, unsigned int size_class, struct pin_slot *slots,
		     size_t most)
{
	PIN_GUARD(pin_home_lock(home));
	return take(&home->shelves[size_class], slots, most);
}

void *pin_slab_create(struct pin_extent *extent, const struct pin_want *want)
{
	PIN_GUARD(pin_home_lock(want->home));
	return create(extent, want);
}

static void *take_one(const struct pin_want *want) PIN_REQUIRES(pin_any_home_lock)
{
	struct pin_slot slot = { 0 };

	if (take(&want->home->shelves[pin_class_of(want->slab_of)], &slot, 1) > 0)
		pin_store(slot.state, want->owner);
	return slot.block;
}

static void *take_or_create(struct pin_want *want, size_t looks) PIN_REQUIRES(pin_any_home_lock)
{
	void *block = take_one(want);
	struct pin_extent *extent = block ? NULL : pin_pool_take(want->home->pool, want, looks);

	return extent ? create(extent, want) : block;
}

static bool is_mostly_unused(const struct pin_shelf *shelf)
{
	return pin_load(&shelf->unused_bytes) > PIN_GRANULE + pin_load(&shelf->slab_bytes) / 2;
}

/* The blocks that are out of a slab turn foreign when it moves.  So while there may be a free
 * extent instead, only a shelf that is mostly unused gives slabs away.  Before the pool grows any
 * does, but one that is in use keeps a little for its own thread. */
static bool can_spare(const struct pin_home *home, unsigned int size_class, size_t looks)
{
	const struct pin_shelf *shelf = &home->shelves[size_class];
	size_t unused = pin_load(&shelf->unused_bytes);

	if (looks == PIN_QUICK_LOOKS)
		return is_mostly_unused(shelf);
	return unused > (pin_load(&home->open_caches) > 0
				 ? PIN_GRANULE + pin_load(&shelf->slab_bytes) / KEPT_SHARE
				 : 0);
}

/* Moves whole slabs, until they have a batch of free blocks.  Returns whether it moved any. */
static bool adopt(struct pin_home *home, struct pin_home *other, unsigned int size_class)
	PIN_REQUIRES(pin_any_home_lock)
{
	size_t gained = 0;

	pin_list_for_each(struct pin_slab, slab, &other->shelves[size_class].partial, link) {
		other->shelves[size_class].has_lost_slab = true;
		unshelve(slab);
		shelve(slab, home);
		pin_pool_move_slab(slab->extent, home->index);
		gained += pin_is_linked(&slab->link) ? slab->free_count : 0;
		if (gained >= pin_batch_size(size_class))
			break;
	}
	return gained > 0;
}

/* Unchecked, like the next: to the analysis, all homes' locks are one. */
static void *take_after_adopting(struct pin_want *want, struct pin_home *donor) PIN_UNCHECKED
{
	PIN_GUARD(&pin_pools_lock);
	PIN_GUARD(pin_home_lock(want->home));
	pin_lock_another(pin_home_lock(donor));
	adopt(want->home, donor, pin_class_of(want->slab_of));
	pin_unlock(pin_home_lock(donor));
	return take_one(want);
}

/* With every home locked no free block can move, so this fails only if the pool has none. */
static void *take_from_any(struct pin_want *want, size_t looks) PIN_UNCHECKED
{
	struct pin_pool *pool = want->home->pool;
	PIN_GUARD(&pin_pools_lock);

	pin_for_each_home(home, pool)
		pin_lock_another(pin_home_lock(home));
	pin_for_each_home(home, pool)
		if (home != want->home && adopt(want->home, home, pin_class_of(want->slab_of)))
			break;
	void *block = take_or_create(want, looks);

	pin_for_each_home(home, pool)
		pin_unlock(pin_home_lock(home));
	return block;
}

/* Looks at so many homes, beginning where the last search ended or a shelf was last left unused. */
static void *take_from_spares(struct pin_want *want, size_t looks)
{
	struct pin_home *home = want->home;
	_Atomic(struct pin_home *) *next_donor =
		&home->pool->next_donors[pin_class_of(want->slab_of)];
	struct pin_home *first = atomic_load(next_donor) ?: home;
	struct pin_home *donor = first;
	size_t left = looks;
	void *block = NULL;

	do {
		if (donor != home && can_spare(donor, pin_class_of(want->slab_of), looks) &&
		    (block = take_after_adopting(want, donor)))
			break;
		donor = pin_home_after(donor) ?: &home->pool->home;
	} while (donor != first && --left > 0);
	if (donor != first)
		atomic_store(next_donor, donor);
	return block;
}

/* A home that has lost a slab makes a new one if it can.  If it adopted one in return, two busy
 * threads could take the same slab from each other without end. */
void *pin_slabs_take(struct pin_want *want, size_t looks)
{
	struct pin_home *home = want->home;

	pin_lock(pin_home_lock(home));
	bool has_lost_slab = home->shelves[pin_class_of(want->slab_of)].has_lost_slab;
	void *block = has_lost_slab ? take_or_create(want, looks) : take_one(want);

	pin_unlock(pin_home_lock(home));
	if (!block && looks > PIN_QUICK_LOOKS && pin_is_any_sweeping())
		return take_from_any(want, looks);
	block = block ?: take_from_spares(want, looks);
	if (block)
		return block;
	PIN_GUARD(pin_home_lock(home));
	return take_or_create(want, looks);
}

static size_t index_in(const struct pin_slab *slab, const struct pin_slot *slot)
{
	return ((uintptr_t)slot->state - (uintptr_t)slab->states) / sizeof(pin_state_word);
}

/* Takes back the first slot's block, and those that follow it for as long as they are the same
 * slab's.  Returns how many. */
static size_t give_to_slab(struct pin_slab *slab, const struct pin_slot *slots, size_t most)
	PIN_REQUIRES(pin_any_home_lock)
{
	struct pin_home *home = pin_load(&slab->home);
	struct pin_shelf *shelf = shelf_of(slab);
	bool was_mostly_unused = is_mostly_unused(shelf);
	size_t count = 0;

	for (size_t index; count < most && (index = index_in(slab, &slots[count])) < slab->count;
	     count++) {
		pin_assert(!(slab->free_bits[index / 64] >> index % 64 & 1));
		pin_assert(pin_load(&slab->states[index]) == 0);
		slab->free_bits[index / 64] |= UINT64_C(1) << index % 64;
	}
	pin_assert(count > 0);
	add_to(&shelf->unused_bytes, count * slab->block_size);
	if (unlikely(!was_mostly_unused & is_mostly_unused(shelf)))
		atomic_store_explicit(&home->pool->next_donors[slab->size_class], home,
				      memory_order_release);
	slab->free_count += (uint16_t)count;
	if (slab->free_count == slab->count)
		destroy(slab);
	else if (slab->free_count == count)
		offer(slab);
	return count;
}

/* Returns how many blocks are another home's.  Those are moved to the front. */
static size_t give_to_home(struct pin_home *home, struct pin_slot *slots, size_t count)
{
	size_t left = 0;

	PIN_GUARD(pin_home_lock(home));
	for (size_t i = 0; i < count;) {
		struct pin_slab *slab = pin_slab_of(pin_map_entry(slots[i].block));

		if (pin_load(&slab->home) == home)
			i += give_to_slab(slab, &slots[i], count - i);
		else
			slots[left++] = slots[i++];
	}
	return left;
}

/* A slab lasts while one of its blocks is out, but it may move before we have its home's lock. */
void pin_slabs_give(struct pin_slot *slots, size_t count)
{
	while (count > 0) {
		struct pin_slab *slab = pin_slab_of(pin_map_entry(slots->block));

		count = give_to_home(atomic_load_explicit(&slab->home, memory_order_acquire), slots,
				     count);
	}
}

void pin_slabs_withdraw(struct pin_pool *pool)
{
	PIN_GUARD(&pin_pools_lock); /* so that no slab moves to a home that the walk has passed */
	pin_for_each_home(home, pool) {
		PIN_GUARD(pin_home_lock(home));
		for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
			pin_list_for_each(struct pin_slab, slab, &home->shelves[size_class].partial,
					  link)
				if (pin_load(&slab->extent->area->is_retired))
					pin_list_remove(&slab->link);
	}
}
