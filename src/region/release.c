/* release.c - take discarded regions back from the targets, and keep those that one refuses. */
#include "region/release.h"

#include "base/diag.h"
#include "region/share.h"
#include "target/call.h"

#include <errno.h>

/* Adds to `ended` a bit for each slot whose share may have had borrowers, and is now gone. */
static bool give_back(struct pin_region *region, enum pin_share_state which, uint32_t *ended)
{
	static atomic_bool has_warned;
	bool is_clear = true;

	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		struct pin_share *share = &region->shares[slot];
		struct pin_error error;

		pin_lock(&pin_regions_lock);
		const struct pin_target *target = share->state == which ? share->target : NULL;

		pin_unlock(&pin_regions_lock);
		if (!target)
			continue;
		/* The driver may keep the pages for its next allocation. */
		if (which == PIN_SHARE_ALLOCATED && region->is_locked)
			pin_sys_unlock(region->base, region->size);
		if (!pin_call_range(target,
				    which == PIN_SHARE_ALLOCATED ? PIN_RELEASE : PIN_UNREGISTER,
				    &share->range, &error)) {
			if (error.code != ESHUTDOWN && !atomic_exchange(&has_warned, true))
				pin_warn("%s; keeping it, to try again later", error.text);
			is_clear = false;
			continue;
		}
		if (pin_share_may_lend(region, share))
			*ended |= 1U << slot;
		pin_lock(&pin_regions_lock);
		share->state = PIN_SHARE_NONE;
		pin_unlock(&pin_regions_lock);
		pin_target_put(target, PIN_USE_CALL);
	}
	return is_clear;
}

/* Returns whether it worked on neighbours.  The region stays listed meanwhile, so that
 * pin_unregister() waits for that too. */
static bool release(struct pin_region *region)
{
	uint32_t ended = 0;
	bool is_clear = give_back(region, PIN_SHARE_REGISTERED, &ended) &&
			give_back(region, PIN_SHARE_ALLOCATED, &ended);
	bool has_neighbours = ended && pin_region_renew_neighbours(region, ended);

	if (is_clear) {
		pin_region_destroy(region);
	} else {
		pin_lock(&pin_regions_lock);
		region->phase = PIN_REGION_DISCARDED;
		pin_unlock(&pin_regions_lock);
	}
	return has_neighbours;
}

static bool is_busy(const struct pin_region *region)
{
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
		if (region->shares[slot].is_busy)
			return true;
	return false;
}

/* Returns a chain of regions that are now the caller's alone. */
static struct pin_region *take_dying(bool *are_others_busy)
{
	struct pin_region *dying = NULL;

	*are_others_busy = false;
	pin_lock(&pin_regions_lock);
	pin_list_for_each(struct pin_region, region, &pin_regions, link) {
		if (region->phase == PIN_REGION_DISCARDED && !is_busy(region)) {
			region->phase = PIN_REGION_DYING;
			region->next_dying = dying;
			dying = region;
		} else if (region->phase >= PIN_REGION_DISCARDED) {
			*are_others_busy = true;
		}
	}
	pin_unlock(&pin_regions_lock);
	return dying;
}

void pin_regions_release_discarded(uint64_t deadline)
{
	while (pin_regions_have_discarded()) {
		bool are_others_busy;
		bool has_renewed = false;

		for (struct pin_region *next, *dying = take_dying(&are_others_busy); dying;
		     dying = next) {
			next = dying->next_dying;
			has_renewed |= release(dying);
		}
		/* A neighbour that was discarded while we were busy with it is left to us. */
		if (has_renewed)
			continue;
		if (!are_others_busy || pin_now() >= deadline)
			return;
		pin_sleep(200 * PIN_MICROSECOND);
	}
}
