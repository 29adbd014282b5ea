/* owned.c - search a pool for the blocks of one owner. */
#include "heap/owned.h"

#include "heap/slab.h"
#include "heap/upkeep.h"

struct harvest {
	uint16_t owner;
	size_t count;
	void *blocks[2 * PIN_SLAB_BLOCKS];
};

static void gather(struct harvest *harvest, struct pin_extent *extent)
{
	if (extent->kind == PIN_EXTENT_LARGE &&
	    pin_state_owner(pin_load(&extent->state)) == harvest->owner)
		harvest->blocks[harvest->count++] = extent->base;
	if (extent->kind != PIN_EXTENT_SLAB)
		return;
	size_t size = pin_class_size(pin_packed_class(pin_map_entry(extent->base)));

	for (size_t index = 0; index < extent->slab->count; index++)
		if (pin_state_owner(pin_load(&extent->slab->states[index])) == harvest->owner)
			harvest->blocks[harvest->count++] = extent->base + index * size;
}

static void release_in_area(struct pin_area *area, uint16_t owner, void (*release)(void *))
{
	struct harvest harvest;

	harvest.owner = owner;
	for (const char *next = area->region.base; next;) {
		pin_lock(&area->pool->lock);
		struct pin_extent *extent = pin_packed_record(pin_map_area(next)) == area
						    ? pin_extent_containing(area, next)
						    : NULL;

		for (harvest.count = 0; extent && harvest.count <= PIN_SLAB_BLOCKS;
		     extent = extent->after)
			gather(&harvest, extent);
		next = extent ? extent->base : NULL;
		pin_unlock(&area->pool->lock);
		while (harvest.count > 0)
			release(harvest.blocks[--harvest.count]);
	}
}

/* Counts the caller among the users of the next area that has any, so that it stays. */
static struct pin_area *enter_next(struct pin_pool *pool, const struct pin_area *after)
{
	pin_lock(&pool->lock);
	struct pin_area *area =
		pin_list_entry(after ? after->link.next : pool->areas.first, struct pin_area, link);

	while (area && area->users == 0)
		area = pin_list_entry(area->link.next, struct pin_area, link);
	if (area)
		area->users++;
	pin_unlock(&pool->lock);
	return area;
}

/* A list of each owner's blocks would cost every allocation, so this searches the states. */
void pin_blocks_release_owned(struct pin_pool *pool, uint16_t owner, void (*release)(void *))
{
	pin_heap_enter();
	for (struct pin_area *area = enter_next(pool, NULL), *next; area; area = next) {
		release_in_area(area, owner, release);
		next = enter_next(pool, area);
		pin_pool_leave(area);
	}
}
