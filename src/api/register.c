/* register.c - the exported functions that pin the caller's own memory. */
#include "api/fail.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "heap/block.h"
#include "heap/upkeep.h"
#include "region/foreign.h"
#include "region/release.h"
#include "region/share.h"

#include <errno.h>

/* Whether a block of ours that is pinned already, and for every target, holds the range. */
static bool classify(char *start, size_t size, bool *is_pinned, struct pin_error *error)
{
	struct pin_block block;
	char *granule = pin_align_down(start, PIN_GRANULE);

	*is_pinned = false;
	if (pin_block_containing(start, &block) == PIN_BLOCK_LIVE &&
	    size <= (size_t)(block.base + block.size - start)) {
		const struct pin_region *region = &pin_block_area(&block)->region;

		*is_pinned = pin_load(&region->state) != PIN_STATE_PAGEABLE &&
			     pin_targets_for(region->placement->kind) == pin_active_targets();
		return true;
	}
	if (!pin_sys_is_mapped(pin_align_down(start, pin_page_size()),
			       size + (uintptr_t)start % pin_page_size()))
		return pin_fail(error, EFAULT, "part of it is not mapped");
	return pin_map_is_vacant(granule, (size_t)(start + size - granule)) ||
	       pin_fail(error, EINVAL,
			"it covers pinalloc's memory, but does not lie in one live block");
}

static bool add(char *start, size_t size, struct pin_error *error)
{
	struct pin_error already_reported;
	bool is_pinned;

	if (size == 0 || size >= PIN_LARGEST || (uintptr_t)start > UINTPTR_MAX - PIN_LARGEST)
		return pin_fail(error, EINVAL, size ? "the range overflows" : "the range is empty");
	pin_settings();
	pin_heap_start_or_die(PIN_START_PATIENCE);
	pin_heap_recover();
	/* So that no registration of ours, late or left over, gets in the way. */
	if (pin_map_area(start))
		pin_regions_catch_up(&already_reported);
	pin_regions_release_discarded(0);
	if (!classify(start, size, &is_pinned, error))
		return false;
	if (pin_foreign_add(start, size, is_pinned, error))
		return true;
	return error->code == ENOMEM && pin_heap_reclaim(false, true) > 0 &&
	       pin_foreign_add(start, size, is_pinned, error);
}

int pin_register(void *address, size_t size)
{
	struct pin_error error;

	if (add(address, size, &error))
		return 0;
	pin_explain(&error, "cannot register %zu bytes at %p: ", size, address);
	return pin_report(&error);
}

int pin_unregister(void *address, size_t size)
{
	struct pin_error error;

	pin_settings();
	pin_heap_recover();
	if (pin_foreign_remove(address, size, &error))
		return 0;
	pin_explain(&error, "cannot unregister %zu bytes at %p: ", size, address);
	return pin_report(&error);
}
