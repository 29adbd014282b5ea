/* search.c - walk areas, for the extent at an address or the blocks of one owner. */
#include "heap/search.h"

#include "base/meta.h"
#include "heap/slab.h"

/* The map does not list the inside of a large block, or a free costs as much as the block is
 * long.  So walk the area forwards and the map backwards, and take what arrives first. */
struct pin_extent *pin_extent_containing(const struct pin_area *area, const char *address)
{
	struct pin_extent *extent = area->first;
	const char *probe = address;

	pin_assert_locked(pin_pool_lock(area->pool));
	while (extent && extent->base + extent->size <= address) {
		uint64_t entry = probe ? pin_map_entry(probe) : 0;

		if (entry) {
			extent = pin_packed_class(entry) == PIN_ENTRY_LARGE
					 ? pin_packed_record(entry)
					 : pin_slab_of(entry)->extent;
			probe = NULL;
			continue;
		}
		extent = extent->after;
		if (probe)
			probe -= PIN_GRANULE;
	}
	return extent;
}

static size_t gather(struct pin_pool *pool, uint16_t owner, void **blocks, size_t room)
{
	size_t found = 0;

	PIN_GUARD(pin_pool_lock(pool));
	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		for (struct pin_extent *extent = area->first; extent; extent = extent->after) {
			bool is_slab = extent->kind == PIN_EXTENT_SLAB;
			size_t count =
				is_slab ? extent->slab->count : extent->kind == PIN_EXTENT_LARGE;
			pin_state_word *states = is_slab ? extent->slab->states : &extent->state;
			size_t size = is_slab ? pin_class_size(pin_packed_class(
							pin_map_entry(extent->base)))
					      : 0;

			for (size_t i = 0; i < count && found < room; i++)
				if (pin_state_owner(pin_load(&states[i])) == owner)
					blocks[found++] = extent->base + i * size;
		}
	}
	return found;
}

/* A list of each owner's blocks would cost every allocation, so this searches the states.  One
 * pass is enough, unless there is no memory for what it finds. */
void pin_blocks_release_owned(struct pin_pool *pool, uint16_t owner, void (*release)(void *))
{
	void *few[64];
	size_t most = pin_load(&pool->blocks) + 1;
	void **many = most > PIN_COUNT_OF(few) ? pin_meta_alloc(most * sizeof(void *)) : NULL;
	size_t room = many ? most : PIN_COUNT_OF(few);

	for (size_t count = room; count == room;) {
		count = gather(pool, owner, many ?: few, room);
		for (size_t i = 0; i < count; i++)
			release((many ?: few)[i]);
	}
	pin_meta_free(many, most * sizeof(void *));
}
