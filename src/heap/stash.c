/* stash.c - a few extents, searched by size. */
#include "heap/stash.h"

#include "heap/area.h"

#define MOST_BYTES (16 * PIN_MIB)
#define ALL_PLACES ((UINT64_C(1) << PIN_STASH_PLACES) - 1)

enum { PLACE_BITS = 6 };

_Static_assert(PIN_STASHED_MOST / PIN_GRANULE << PLACE_BITS <= UINT16_MAX + 1, "a key fits");

/* Keys sort by size, and the least that fits also says where it is. */
static uint16_t key_of(size_t size, unsigned int place)
{
	return (uint16_t)((size / PIN_GRANULE - 1) << PLACE_BITS | place);
}

static size_t size_of(size_t key)
{
	return ((key >> PLACE_BITS) + 1) * PIN_GRANULE;
}

static struct pin_extent *vacate(struct pin_stash *stash, unsigned int place)
{
	pin_assert(stash->used >> place & 1);
	stash->used &= ~(UINT64_C(1) << place);
	stash->bytes -= size_of(stash->keys[place]);
	stash->keys[place] = 0;
	return stash->extents[place];
}

struct pin_extent *pin_stash_take(struct pin_stash *stash, size_t size)
{
	uint16_t wanted = key_of(size, 0);
	int16_t nearest = INT16_MAX;

	pin_assert(size > PIN_GRANULE);
	/* With no branch, so that the compiler can use vectors, which on x86 compare only signed
	 * numbers.  The distance to a key that is too small wraps, and is greater than any other.
	 */
	for (int i = 0; i < PIN_STASH_PLACES; i++) {
		int16_t distance = (int16_t)(stash->keys[i] - wanted + INT16_MIN);

		nearest = (int16_t)(distance < nearest ? distance : nearest);
	}
	size_t key = wanted + (size_t)(nearest - INT16_MIN);

	if (size_of(key) > pin_min(size + size / 4, PIN_STASHED_MOST))
		return NULL;
	return vacate(stash, key % (1U << PLACE_BITS));
}

static void ask_for_quota(struct pin_stash *stash, struct pin_pool *pool, size_t wanted)
{
	size_t more = pin_excess(pin_min(wanted, MOST_BYTES), stash->quota);

	if (more > 0 && pin_pool_grant_quota(pool, more))
		stash->quota += more;
}

bool pin_stash_put(struct pin_stash *stash, struct pin_extent *extent)
{
	pin_assert(extent->size <= PIN_STASHED_MOST && pin_load(&extent->state) == 0);
	ask_for_quota(stash, extent->area->pool, stash->bytes + extent->size);
	if (extent->size > stash->quota)
		return false;
	while (stash->used == ALL_PLACES || stash->bytes + extent->size > stash->quota) {
		uint64_t ahead = stash->used & (UINT64_MAX - 1) << stash->hand;

		stash->hand = (unsigned int)__builtin_ctzll(ahead ?: stash->used);
		pin_pool_give(vacate(stash, stash->hand), 1);
	}
	unsigned int place = (unsigned int)__builtin_ctzll(~stash->used);

	stash->used |= UINT64_C(1) << place;
	stash->bytes += extent->size;
	stash->keys[place] = key_of(extent->size, place);
	stash->extents[place] = extent;
	return true;
}

void pin_stash_empty(struct pin_stash *stash, struct pin_pool *pool)
{
	if (stash->quota > 0)
		pin_sub(&pool->stash_quotas, stash->quota);
	stash->quota = 0;
	while (stash->used)
		pin_pool_give(vacate(stash, (unsigned int)__builtin_ctzll(stash->used)), 1);
}
