/* register.c - the exported functions that pin the caller's own memory. */
#include "api/register.h"

#include "api/fail.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "engine/fork.h"
#include "engine/hold.h"
#include "engine/reclaim.h"
#include "engine/shortage.h"
#include "engine/targets.h"
#include "heap/block.h"
#include "region/backlog.h"
#include "region/budget.h"

/* Whether its pages are all in memory, and every target has them. */
static bool is_pinned_in_full(const struct pin_region *region)
{
	const struct pin_kind *kind = region->placement->kind;
	pin_state_t least = kind->timing == PIN_WHEN_MADE ? PIN_STATE_LOCKED : PIN_STATE_DEVICE;

	return kind->timing != PIN_WHEN_WANTED && pin_load(&region->state) >= least &&
	       pin_targets_for(kind) == pin_targets_for(&pin_pinned_kind);
}

/* Whether a block of ours that is pinned already, and for every target, holds the range. */
static bool classify(char *start, size_t size, bool *is_pinned, struct pin_error *error)
{
	struct pin_block block;
	char *granule = pin_align_down(start, PIN_GRANULE);

	*is_pinned = false;
	if (pin_block_containing(start, &block) == PIN_BLOCK_LIVE &&
	    size <= (size_t)(block.base + block.size - start)) {
		struct pin_region *region = &pin_block_area(&block)->region;

		pin_backlog_settle_range(start, size); /* its registrations may be on their way */
		*is_pinned = is_pinned_in_full(region);
		if (!*is_pinned)
			pin_store(&region->has_inner_ranges, true);
		return true;
	}
	if (!pin_sys_is_mapped(pin_align_down(start, pin_page_size()),
			       size + (uintptr_t)start % pin_page_size()))
		return pin_fail(error, EFAULT, "part of it is not mapped");
	return pin_map_is_vacant(granule, (size_t)(start + size - granule)) ||
	       pin_fail(error, EINVAL,
			"it covers pinalloc's memory, but does not lie in one live block");
}

static bool add_or_reclaim(void *request, struct pin_error *error)
{
	const struct pin_range_order *order = request;
	struct pin_pinning pinning = pin_pinning_begin(PIN_WAIT_FOR_CALLING_PLUGIN);
	bool is_added = pin_caller_range_add(order, error);

	pin_pinning_end(pinning);
	if (is_added || error->code != ENOMEM)
		return is_added;
	struct pin_shortage shortage = pin_shortage_begin(PIN_WAIT_FOR_CALLING_PLUGIN);

	pin_reclaim_all_begin(true);
	pin_reclaim_all_end(true);
	do
		is_added = pin_caller_range_add(order, error);
	while (!is_added && pin_client_yields(order->size, error));
	pin_shortage_end(shortage);
	return is_added;
}

bool pin_register_range(struct pin_range_order *order, struct pin_error *error)
{
	bool has_held_blocks = pin_held_bytes() > 0;

	if (add_or_reclaim(order, error))
		return true;
	return error->code == ENOMEM && error->cause != PIN_CAUSE_DRIVER &&
	       (has_held_blocks || pin_held_bytes() > 0) &&
	       pin_holds_retry(add_or_reclaim, order, order->size,
			       pin_budget_could_fit(&pin_callers_kind, order->size,
						    &(struct pin_error){ 0 }),
			       error);
}

static bool add(char *start, size_t size, struct pin_error *error)
{
	struct pin_range_order order = { .start = start, .size = size };

	if (size == 0 || size >= PIN_LARGEST || (uintptr_t)start > UINTPTR_MAX - PIN_LARGEST)
		return pin_fail(error, EINVAL, size ? "the range overflows" : "the range is empty");
	pin_start_or_die(false);
	pin_recover();
	return classify(start, size, &order.is_pinned, error) && pin_register_range(&order, error);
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
	pin_enter();
	pin_recover();
	if (pin_holds_wait_in(address, pin_caller_range_size(address, size), &error) &&
	    pin_caller_range_remove(address, size, &error))
		return 0;
	pin_explain(&error, "cannot unregister %zu bytes at %p: ", size, address);
	return pin_report(&error);
}
