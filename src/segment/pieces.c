/* pieces.c - choose a segment's next piece, and pin it. */
#include "api/register.h"
#include "base/pagesize.h"
#include "engine/reclaim.h"
#include "segment/segment.h"

/* A driver that refuses this little has no room left, and smaller pieces would gain nothing. */
#define SMALLEST_PIECE PIN_MIB

/* The least multiple of the unit that is whole pages, or SIZE_MAX. */
static size_t stride_of(size_t unit)
{
	size_t factor = pin_page_size() / pin_min(unit & -unit, pin_page_size());
	size_t stride;

	return __builtin_mul_overflow(unit, factor, &stride) ? SIZE_MAX : stride;
}

/* A piece has at least one unit.  Some drivers will not have a page in two registrations, so it
 * ends with a page if it can, even where that makes it several times longer. */
static size_t end_of_piece(const struct pin_segment *segment, size_t start)
{
	enum { MOST_STRETCH = 4 };
	size_t furthest = start + pin_max(segment->largest_piece, segment->unit);
	size_t stride = stride_of(segment->unit);
	size_t to_next_page = stride - start % stride;

	pin_assert(start % segment->unit == 0);
	if (furthest >= segment->size)
		return segment->size;
	if (to_next_page <= furthest - start)
		return furthest - furthest % stride;
	if (to_next_page <= MOST_STRETCH * segment->largest_piece)
		return pin_min(start + to_next_page, segment->size);
	return furthest - furthest % segment->unit;
}

static bool pin_piece(const struct pin_segment *segment, size_t start, size_t end,
		      struct pin_error *error)
{
	struct pin_range_order order = { .start = segment->base + start,
					 .size = end - start,
					 .outline = segment->outline,
					 .placement = &segment->placement };

	if (segment->backing == PIN_DISK_FILE && !pin_segment_file_stays(segment, end, error))
		return false;
	pin_recover();
	if (pin_register_range(&order, error))
		return true;
	return error->code == ENOTSUP && segment->backing == PIN_DISK_FILE &&
	       !segment->is_read_only &&
	       pin_explain(error,
			   "a file on a disk must be read_only; for writing, put it in /dev/shm: ");
}

/* Drivers do not say that a range is too large, so any refusal may mean that. */
static bool try_smaller(struct pin_segment *segment, size_t size, const struct pin_error *error)
{
	if (error->cause != PIN_CAUSE_DRIVER || error->code == EEXIST ||
	    size <= pin_max(segment->unit, SMALLEST_PIECE))
		return false;
	segment->largest_piece = pin_min(segment->largest_piece, size) / 2;
	return true;
}

bool pin_segment_step(struct pin_segment *segment, struct pin_error *error)
{
	size_t start = pin_load(&segment->pinned);
	size_t end = end_of_piece(segment, start);

	pin_assert(pin_load(&segment->is_busy) && start < end && start <= segment->filled);
	if (segment->filled < end)
		return pin_segment_fill_some(segment, end, error);
	if (!pin_piece(segment, start, end, error))
		return try_smaller(segment, end - start, error);
	/* Release, paired with the acquires of `pinned`: who sees the count sees the piece. */
	atomic_store_explicit(&segment->pinned, end, memory_order_release);
	return true;
}
