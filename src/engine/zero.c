/* zero.c - choose between writing zeroes and having the kernel supply new pages. */
#include "engine/zero.h"

#include "heap/extent.h"
#include "region/caller-pages.h"

#include <string.h>

/* Below this, to ask which pages are in memory costs more than it can save. */
#define WORTH_ASKING (128 * PIN_KIB)

/* Above this, the pages that clearing would bring in matter more than the time of faults. */
#define MOST_BROUGHT_IN (8 * PIN_MIB)

/* A fault costs several times as much as clearing a page.  So a block that its last user has
 * touched for the most part is cleared, as the next will probably touch it as much. */
static bool is_sparse(const struct pin_pages *pages)
{
	return pin_pages_maybe_absent(pages) >
	       pin_min(pin_pages_bytes(pages) / 4 * 3, MOST_BROUGHT_IN);
}

static PIN_NOINLINE bool discard_inside(char *block, size_t size)
{
	const struct pin_area *area = pin_packed_record(pin_map_area(block));
	const struct pin_placement *placement = area->region.placement;
	pin_state_t state = pin_load(&area->region.state);
	char *first = pin_align_up(block, pin_placement_unit(placement));
	char *end = pin_align_down(block + size, pin_placement_unit(placement));
	PIN_KEEP_ERRNO;

	if (end <= first || state == PIN_STATE_DEVICE ||
	    (state == PIN_STATE_LOCKED && placement->kind->timing == PIN_WHEN_MADE))
		return false;
	struct pin_pages pages = pin_pages_under(first, (size_t)(end - first));

	if (!is_sparse(&pages) ||
	    pin_discard_unless_pinned(first, pin_pages_bytes(&pages), MADV_DONTNEED) != 0)
		return false;
	memset(block, 0, (size_t)(first - block));
	memset(end, 0, (size_t)(block + size - end));
	return true;
}

void *pin_zero_block(void *block, size_t size)
{
	return size >= WORTH_ASKING && discard_inside(block, size) ? block : memset(block, 0, size);
}
