/* extent.c - best fit in segregated bins, with split and coalesce. */
#include "heap/extent.h"

#include "base/meta.h"

enum { ROW_BINS = 1 << PIN_BIN_SHIFT, NO_BIN = PIN_BIN_ROWS * ROW_BINS };
enum { SPARES_NEEDED = 3, MOST_SPARES = 256 };

_Static_assert(PIN_BIN_ROWS <= 32, "rows_in_use has a bit for each row");
_Static_assert(sizeof(struct pin_extent) <= PIN_CACHE_LINE, "an extent is one cache line");

static inline unsigned int bin_of(size_t size)
{
	size_t granules = size >> PIN_GRANULE_SHIFT;
	unsigned int shift = pin_log2(granules | ROW_BINS) - PIN_BIN_SHIFT;

	return (shift << PIN_BIN_SHIFT) + (unsigned int)(granules >> shift);
}

/* The first bin in use from `bin` up. */
static inline unsigned int next_bin(const struct pin_extents *extents, unsigned int bin)
{
	unsigned int row = bin / ROW_BINS;

	pin_assert(row < PIN_BIN_ROWS);
	uint32_t bins = extents->bins_in_use[row] & (UINT32_MAX << bin % ROW_BINS);

	if (!bins) {
		uint32_t rows = extents->rows_in_use & ((UINT32_MAX - 1) << row);

		if (!rows)
			return NO_BIN;
		row = (unsigned int)__builtin_ctz(rows);
		bins = extents->bins_in_use[row];
	}
	return row * ROW_BINS + (unsigned int)__builtin_ctz(bins);
}

static inline void file(struct pin_extents *extents, struct pin_extent *extent)
	PIN_REQUIRES(pin_any_pool_lock)
{
	unsigned int bin = bin_of(extent->size);

	extent->kind = PIN_EXTENT_FREE;
	extent->bin = (uint16_t)bin;
	if (unlikely(pin_load(&extent->area->is_retired))) {
		extent->link.back = NULL;
		return;
	}
	pin_list_push(&extents->bins[bin], &extent->link);
	extents->bins_in_use[bin / ROW_BINS] |= 1U << bin % ROW_BINS;
	extents->rows_in_use |= 1U << bin / ROW_BINS;
}

static inline void unfile(struct pin_extents *extents, struct pin_extent *extent)
	PIN_REQUIRES(pin_any_pool_lock)
{
	unsigned int bin = extent->bin;
	unsigned int row = bin / ROW_BINS;

	if (unlikely(!pin_is_linked(&extent->link)))
		return;
	pin_list_remove(&extent->link);
	/* Without branches, which would go either way at random. */
	extents->bins_in_use[row] &= ~((uint32_t)!extents->bins[bin].first << bin % ROW_BINS);
	extents->rows_in_use &= ~((uint32_t)!extents->bins_in_use[row] << row);
}

static inline bool is_free(const struct pin_extent *extent) PIN_REQUIRES(pin_any_pool_lock)
{
	return extent && extent->kind == PIN_EXTENT_FREE;
}

static inline void keep_spare(struct pin_extents *extents, struct pin_extent *spare)
	PIN_REQUIRES(pin_any_pool_lock)
{
	spare->after = extents->spares;
	extents->spares = spare;
	extents->spare_count++;
}

bool pin_extents_stock(struct pin_extents *extents)
{
	while (unlikely(extents->spare_count < SPARES_NEEDED)) {
		struct pin_extent *spare = pin_meta_alloc(sizeof(*spare));

		if (!spare)
			return false;
		keep_spare(extents, spare);
	}
	return true;
}

/* Files a new free extent between two neighbours, either of which may be NULL. */
static inline void insert_free(struct pin_extents *extents, struct pin_area *area,
			       struct pin_extent *before, char *base, size_t size)
	PIN_REQUIRES(pin_any_pool_lock)
{
	struct pin_extent *extent = extents->spares;
	struct pin_extent *after = before ? before->after : area->first;

	pin_assert(extents->spare_count > 0 && size % PIN_GRANULE == 0);
	extents->spares = extent->after;
	extents->spare_count--;
	extent->base = base;
	extent->size = size;
	extent->area = area;
	extent->before = before;
	extent->after = after;
	*(before ? &before->after : &area->first) = extent;
	*(after ? &after->before : &area->last) = extent;
	file(extents, extent);
}

/* Takes a free extent out of its bin and its area, and returns its size. */
static inline size_t remove_free(struct pin_extents *extents, struct pin_extent *extent)
	PIN_REQUIRES(pin_any_pool_lock)
{
	size_t size = extent->size;

	unfile(extents, extent);
	*(extent->before ? &extent->before->after : &extent->area->first) = extent->after;
	*(extent->after ? &extent->after->before : &extent->area->last) = extent->before;
	if (likely(extents->spare_count < MOST_SPARES))
		keep_spare(extents, extent);
	else
		pin_meta_free(extent, sizeof(*extent));
	return size;
}

static inline size_t padding(const struct pin_extent *extent, size_t alignment)
{
	return -(uintptr_t)extent->base & (alignment - 1);
}

static inline bool admits(const struct pin_area *area, struct pin_want *want)
	PIN_REQUIRES(pin_any_pool_lock)
{
	if (likely(area->region.ready <= want->largest_area) || area->smallest <= want->size ||
	    area->is_reserved)
		return true;
	want->was_barred = true;
	return false;
}

struct pin_extent *pin_extents_find(struct pin_extents *extents, size_t size, struct pin_want *want,
				    size_t most_looks)
{
	for (unsigned int bin = bin_of(size); (bin = next_bin(extents, bin)) != NO_BIN; bin++) {
		size_t looks = most_looks;

		pin_list_for_each(struct pin_extent, extent, &extents->bins[bin], link) {
			if (extent->size >= size + padding(extent, want->alignment) &&
			    admits(extent->area, want))
				return extent;
			if (--looks == 0)
				break;
		}
	}
	return NULL;
}

struct pin_extent *pin_extents_find_whole(struct pin_extents *extents, const struct pin_want *want)
{
	unsigned int last = bin_of(want->size + want->slack);

	for (unsigned int bin = bin_of(want->size); (bin = next_bin(extents, bin)) <= last; bin++)
		pin_list_for_each(struct pin_extent, extent, &extents->bins[bin], link)
			if (extent->size - want->size <= want->slack &&
			    padding(extent, want->alignment) == 0)
				return extent;
	return NULL;
}

void pin_extent_take(struct pin_extents *extents, struct pin_extent *extent, size_t size,
		     size_t alignment)
{
	size_t head = padding(extent, alignment);
	size_t tail = extent->size - head - size;

	pin_assert(is_free(extent) && head + size <= extent->size);
	unfile(extents, extent);
	if (unlikely(head))
		insert_free(extents, extent->area, extent->before, extent->base, head);
	extent->base += head;
	extent->size = size;
	extent->kind = PIN_EXTENT_TAKEN;
	if (tail)
		insert_free(extents, extent->area, extent, extent->base + size, tail);
}

void pin_extent_give(struct pin_extents *extents, struct pin_extent *extent)
{
	pin_assert(!is_free(extent));
	if (is_free(extent->before)) {
		extent->base = extent->before->base;
		extent->size += remove_free(extents, extent->before);
	}
	if (is_free(extent->after))
		extent->size += remove_free(extents, extent->after);
	file(extents, extent);
}

void pin_extent_swallow_next(struct pin_extents *extents, struct pin_extent *extent)
{
	pin_assert(extent->after->kind == extent->kind && !pin_is_linked(&extent->after->link));
	extent->size += remove_free(extents, extent->after);
}

bool pin_extent_resize(struct pin_extents *extents, struct pin_extent *extent, size_t size)
{
	size_t room = extent->size + (is_free(extent->after) ? extent->after->size : 0);

	if (size > room || !pin_extents_stock(extents))
		return false;
	if (is_free(extent->after))
		remove_free(extents, extent->after);
	extent->size = size;
	if (room > size)
		insert_free(extents, extent->area, extent, extent->base + size, room - size);
	return true;
}

void pin_extents_append(struct pin_extents *extents, struct pin_area *area, char *base, size_t size)
{
	size_t merged = is_free(area->last) ? remove_free(extents, area->last) : 0;

	insert_free(extents, area, area->last, base - merged, size + merged);
}

void pin_extents_shorten(struct pin_extents *extents, struct pin_area *area, size_t size)
{
	struct pin_extent *last = area->last;

	pin_assert(is_free(last) && size <= last->size);
	if (last->size == size) {
		remove_free(extents, last);
		return;
	}
	unfile(extents, last);
	last->size -= size;
	file(extents, last);
}

void pin_extents_withdraw(struct pin_extents *extents, struct pin_area *area)
{
	for (struct pin_extent *extent = area->first; extent; extent = extent->after)
		if (is_free(extent))
			unfile(extents, extent);
}
