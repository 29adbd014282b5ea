/* stash.c - a few extents, searched by size. */
#include "heap/stash.h"

#include "heap/area.h"

#define MOST_BYTES (16 * PIN_MIB)
#define ALL_PLACES ((UINT64_C(1) << PIN_STASH_PLACES) - 1)

_Static_assert(PIN_STASHED_MOST / PIN_GRANULE <= INT16_MAX, "a size fits `granules`");

static struct pin_extent *vacate(struct pin_stash *stash, unsigned int place)
{
	pin_assert(stash->used >> place & 1);
	stash->used &= ~(UINT64_C(1) << place);
	stash->bytes -= (size_t)stash->granules[place] * PIN_GRANULE;
	stash->granules[place] = 0;
	return stash->extents[place];
}

struct pin_extent *pin_stash_take(struct pin_stash *stash, size_t size)
{
	int16_t wanted = (int16_t)(size / PIN_GRANULE);
	int16_t best = INT16_MAX;
	unsigned int place = 0;

	/* With no early exit and no index, so that the compiler can use vectors. */
	for (int i = 0; i < PIN_STASH_PLACES; i++) {
		int16_t fit =
			(int16_t)(stash->granules[i] < wanted ? INT16_MAX : stash->granules[i]);

		best = (int16_t)(fit < best ? fit : best);
	}
	if (best > wanted + wanted / 4)
		return NULL;
	while (stash->granules[place] != best)
		place++;
	return vacate(stash, place);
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
	int place = __builtin_ctzll(~stash->used);

	stash->used |= UINT64_C(1) << place;
	stash->bytes += extent->size;
	stash->granules[place] = (int16_t)(extent->size / PIN_GRANULE);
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
