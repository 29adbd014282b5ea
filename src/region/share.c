/* share.c - register regions with targets, late ones too, and again after a reset.
 *
 * A thread marks a share busy, drops the lock, calls the plugin and takes the lock
 * again.  A region with a busy share stays listed, so a walk can go on from it. */
#include "region/share.h"

#include "base/diag.h"
#include "base/settings.h"
#include "region/budget.h"
#include "region/release.h"
#include "target/call.h"

#include <errno.h>

#define RETRY_PAUSE (200 * PIN_MICROSECOND)
#define WAIT_FOR_RECOVERY (5 * PIN_SECOND)

static _Atomic uint64_t losses;

/* Of shares that were lost to a reset or turned void, and how many have been offered again. */
static _Atomic uint64_t dropped_count;
static _Atomic uint64_t dropped_and_renewed;

/* Under the lock: register calls that are under way, or that ever borrowed or failed.  While there
 * are none, no share depends on a neighbour, and a detach or reset need not look for one. */
static uint64_t dependent_calls;

/* Every target that needs a lead gets the very same range, which one driver below them all can
 * then count. */
static void add_lead(struct pin_range *range, const struct pin_region *region)
{
	if (region->method == PIN_METHOD_DRIVER) {
		const struct pin_range *allocation = &region->shares[region->provider->slot].range;

		range->base = allocation->base;
		range->length = allocation->length;
	} else {
		range->base = region->base - region->lead;
		range->length += region->lead;
	}
	if (range->base == region->base)
		range->flags |= PIN_RANGE_NO_LEAD;
}

struct pin_range pin_range_for(const struct pin_region *region, const struct pin_target *target)
{
	const struct pin_device_ref *device = &region->placement->device;

	struct pin_range range = {
		.size = sizeof(struct pin_range),
		.flags = (region->is_read_only ? PIN_RANGE_READ_ONLY : 0) |
			 (region->placement->kind == PIN_KIND_MALLOC ? PIN_RANGE_PASSIVE : 0),
		.base = region->base,
		.length = region->size,
		.device = device->serial == target->serial ? device->ordinal : -1,
		.node = pin_placement_node(region->placement),
	};

	if (pin_target_offers(target, PIN_OFFER_NEEDS_LEAD) &&
	    region->placement->kind != PIN_KIND_FOREIGN && region->base)
		add_lead(&range, region);
	return range;
}

/* With the lock held, after the registrations of `gone` in those slots have ended.  malloc's
 * regions borrow nothing, and have their own retries.  The state is read first, as a region's maker
 * sets its bounds without the lock. */
static bool mark_stale(struct pin_region *region, const struct pin_region *gone, uint32_t slots)
{
	bool is_marked = false;

	if (region->phase > PIN_REGION_LIVE || region->placement->kind == PIN_KIND_MALLOC)
		return false;
	for (; slots; slots &= slots - 1) {
		struct pin_share *share = &region->shares[__builtin_ctz(slots)];

		if (share->state != PIN_SHARE_NONE && pin_regions_meet(region, gone))
			is_marked = share->is_stale = true;
	}
	return is_marked;
}

static void begin_call(struct pin_share *share)
{
	share->is_busy = true;
	pin_unlock(&pin_regions_lock);
}

static void end_call(struct pin_region *region, struct pin_share *share, enum pin_share_state state)
{
	pin_lock(&pin_regions_lock);
	bool was_lender = pin_share_is_held(share) && pin_share_may_lend(region, share);

	share->is_busy = false;
	share->state = state;
	if (was_lender && state == PIN_SHARE_NONE && dependent_calls > 0)
		pin_list_for_each(struct pin_region, other, &pin_regions, link)
			mark_stale(other, region, 1U << share->target->slot);
	if (!pin_share_is_held(share)) {
		share->is_void = false;
		pin_target_put(share->target, PIN_USE_CALL);
	}
	if (region->phase != PIN_REGION_BUILDING)
		pin_region_update(region, region->ready);
}

static struct pin_share *claim(struct pin_region *region, int slot)
{
	struct pin_share *share = &region->shares[slot];
	const struct pin_target *target =
		share->state == PIN_SHARE_NONE ? pin_target_get(slot) : NULL;

	if (!target)
		return NULL;
	if (!pin_target_takes_regions(target)) {
		pin_target_put(target, PIN_USE_CALL);
		return NULL;
	}
	pin_region_seal(region);
	share->state = PIN_SHARE_CLAIMED;
	share->is_stale = false;
	share->target = target;
	share->resets = pin_target_resets(target);
	share->range = pin_range_for(region, target);
	return share;
}

/* `skipped` has a bit for each slot to leave out. */
static struct pin_share *claim_next(struct pin_region *region, uint32_t skipped)
{
	struct pin_share *share = NULL;
	int order[PIN_MAX_PLUGINS];

	if (region->placement->kind == PIN_KIND_PAGEABLE || pin_load(&region->is_spoiled))
		return NULL;
	skipped |= ~pin_targets_for(region->placement->kind);
	if (region->provider)
		share = claim(region, region->provider->slot);
	for (int i = 0, count = pin_target_order(order); !share && i < count; i++)
		share = skipped >> order[i] & 1 ? NULL : claim(region, order[i]);
	return share;
}

static bool may_call_about(const struct pin_region *region, const struct pin_share *share)
{
	return (region->phase == PIN_REGION_LIVE || region->phase == PIN_REGION_DISCARDED) &&
	       pin_share_is_held(share) && !share->is_busy;
}

/* Called and returns with the lock held.  After a failure, the share stays. */
static bool unregister(struct pin_region *region, struct pin_share *share, struct pin_error *error)
{
	begin_call(share);
	bool is_done = pin_call_range(share->target, PIN_UNREGISTER, &share->range, error);

	end_call(region, share, is_done ? PIN_SHARE_NONE : PIN_SHARE_REGISTERED);
	return is_done;
}

/* With the lock held.  What a plugin fails to give up is asked for again on release. */
static void unregister_all(struct pin_region *region)
{
	struct pin_error ignored;

	for (struct pin_share *share = region->shares; share < region->shares + PIN_MAX_PLUGINS;
	     share++)
		if (may_call_about(region, share))
			unregister(region, share, &ignored);
}

static void report_unregistered(struct pin_error *error)
{
	error->cause = PIN_CAUSE_REGISTRATION;
	pin_downgrade(error, "its devices will treat those blocks as pageable (pin_query "
			     "lists them; PINALLOC_STRICT makes this an error)");
}

static void make_void(struct pin_region *region, struct pin_share *share)
{
	share->is_void = true;
	pin_region_update(region, region->ready);
}

/* Called and returns with the lock held.  After a failure, the next recovery tries again. */
static void end_borrowing(struct pin_region *region, struct pin_share *share)
{
	bool is_reported = share->is_void;
	struct pin_error error;

	begin_call(share);
	bool is_done = pin_call_range(share->target, PIN_UNREGISTER, &share->range, &error);

	if (!is_done && !is_reported)
		report_unregistered(&error);
	end_call(region, share, is_done ? PIN_SHARE_NONE : PIN_SHARE_REGISTERED);
	if (is_done)
		return;
	make_void(region, share);
	atomic_fetch_add(&dropped_count, 1);
}

/* With the lock held: empties the stale shares that must be claimed again.  A busy one is left to
 * its thread, which comes here next. */
static void drop_stale(struct pin_region *region)
{
	for (struct pin_share *share = region->shares; share < region->shares + PIN_MAX_PLUGINS;
	     share++) {
		if (!share->is_stale || share->is_busy)
			continue;
		if (share->state == PIN_SHARE_REFUSED && !pin_load(&region->is_spoiled))
			share->state = PIN_SHARE_NONE;
		else if (pin_share_is_held(share) && (share->range.flags & PIN_RANGE_BORROWED))
			end_borrowing(region, share);
		share->is_stale = share->is_void;
	}
}

/* With the lock held.  A leftover is a discarded region that the target still has.  Its pages may
 * have been unmapped since, so only a caller's range that was there before may borrow it. */
static bool must_not_borrow(const struct pin_region *region, int slot)
{
	bool is_callers = region->placement->kind == PIN_KIND_FOREIGN;

	if (!pin_regions_have_discarded())
		return false;
	pin_list_for_each(struct pin_region, other, &pin_regions, link)
		if (other->phase >= PIN_REGION_DISCARDED &&
		    other->shares[slot].state >= PIN_SHARE_CLAIMED &&
		    (!is_callers || region->stamp > other->stamp) &&
		    pin_regions_meet(region, other))
			return true;
	return false;
}

/* Returns whether the plugin let go of what it has borrowed. */
static bool refuse_borrowing(struct pin_share *share, struct pin_error *error)
{
	bool is_undone = pin_call_range(share->target, PIN_UNREGISTER, &share->range, error);

	pin_fail(error, EEXIST, "plugin %s has not let go of an earlier registration in its pages",
		 share->target->ops.name);
	error->cause = PIN_CAUSE_DRIVER;
	return is_undone;
}

/* The driver will fault in what malloc left untouched. */
static bool call_register(const struct pin_region *region, struct pin_share *share,
			  bool is_unfaulted, struct pin_error *error)
{
	size_t bytes = region->size;

	if (is_unfaulted && !pin_room_claim(region->placement, bytes, error))
		return false;
	if (is_unfaulted)
		pin_sys_advise(region->base, bytes, MADV_HUGEPAGE);
	bool is_registered = pin_call_range(share->target, PIN_REGISTER, &share->range, error);

	if (is_unfaulted)
		pin_room_release(bytes);
	return is_registered;
}

/* Called and returns with the lock held. */
static bool register_claimed(struct pin_region *region, struct pin_share *share, bool is_optional,
			     struct pin_error *error)
{
	bool is_unfaulted = region->is_unfaulted;
	bool may_borrow = !must_not_borrow(region, share->target->slot);

	dependent_calls++;
	begin_call(share);
	bool is_registered = call_register(region, share, is_unfaulted, error);
	bool is_held = is_registered;

	if (is_registered && !may_borrow && (share->range.flags & PIN_RANGE_BORROWED)) {
		is_registered = false;
		is_held = !refuse_borrowing(share, error);
	}
	if (!is_registered && error->code == EAGAIN && (share->range.flags & PIN_RANGE_PASSIVE)) {
		end_call(region, share, PIN_SHARE_NONE);
		share->may_retry = false;
		return false;
	}
	if (!is_registered && is_optional)
		report_unregistered(error);
	end_call(region, share, is_held ? PIN_SHARE_REGISTERED : PIN_SHARE_REFUSED);
	if (is_held && !is_registered)
		make_void(region, share);
	dependent_calls -= is_registered && !(share->range.flags & PIN_RANGE_BORROWED);
	region->is_unfaulted &= !is_registered;
	share->may_retry =
		!is_registered && error->code == EEXIST && (share->range.flags & PIN_RANGE_PASSIVE);
	return is_registered;
}

static bool is_essential(const struct pin_region *region, const struct pin_share *share)
{
	const struct pin_device_ref *device = &region->placement->device;

	return share->target == region->provider ||
	       (device->is_required && device->serial == share->target->serial);
}

/* With the lock held, for a region in that phase.  It may have left the phase on return. */
static struct pin_share *next_to_register(struct pin_region *region, enum pin_region_phase phase,
					  uint32_t skipped)
{
	if (region->phase == phase)
		drop_stale(region);
	return region->phase == phase ? claim_next(region, skipped) : NULL;
}

bool pin_region_share(struct pin_region *region, bool needs_all, struct pin_error *error)
{
	bool is_good = true;

	pin_lock(&pin_regions_lock);
	for (struct pin_share *share;
	     is_good && (share = next_to_register(region, PIN_REGION_BUILDING, 0));) {
		bool is_optional = !needs_all && !is_essential(region, share);

		is_good = register_claimed(region, share, is_optional, error) || is_optional;
	}
	/* Still under the lock: a target that turns active after this finds the region live. */
	if (is_good) {
		region->phase = PIN_REGION_LIVE;
		pin_region_update(region, region->can_advance ? region->ready : region->size);
	}
	pin_unlock(&pin_regions_lock);
	return is_good;
}

static void spoil(struct pin_region *region)
{
	pin_store(&region->is_spoiled, true);
	/* Release, paired with pin_regions_losses(): who sees the count sees the flag. */
	atomic_fetch_add_explicit(&losses, 1, memory_order_release);
}

void pin_regions_forget_passing_refusals(void)
{
	pin_lock(&pin_regions_lock);
	pin_list_for_each(struct pin_region, region, &pin_regions, link) {
		for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
			if (region->shares[slot].state == PIN_SHARE_REFUSED &&
			    region->shares[slot].may_retry)
				region->shares[slot].state = PIN_SHARE_NONE;
	}
	pin_unlock(&pin_regions_lock);
}

/* With the lock held.  `postponed` collects the slots that have put off one of malloc's. */
static bool catch_up(struct pin_region *region, uint32_t *postponed, struct pin_error *error)
{
	bool is_passive = region->placement->kind == PIN_KIND_MALLOC;
	bool is_complete = true;
	struct pin_share *share;
	struct pin_error latest;

	while ((share = next_to_register(region, PIN_REGION_LIVE, is_passive ? *postponed : 0))) {
		bool must_succeed = is_essential(region, share);

		if (register_claimed(region, share, true, &latest) || share->is_stale)
			continue;
		if (share->state == PIN_SHARE_NONE) {
			*postponed |= 1U << (share - region->shares);
			continue;
		}
		/* A caller's range is offered again when the neighbour in its way has ended. */
		if (must_succeed &&
		    (region->placement->kind != PIN_KIND_FOREIGN || latest.code != EEXIST))
			spoil(region);
		*error = latest;
		is_complete = false;
	}
	return is_complete;
}

bool pin_regions_catch_up(struct pin_error *error)
{
	uint32_t postponed = 0;
	bool is_complete = true;

	if (!pin_active_targets())
		return true;
	pin_lock(&pin_regions_lock);
	pin_list_for_each(struct pin_region, region, &pin_regions, link)
		is_complete &= catch_up(region, &postponed, error);
	pin_unlock(&pin_regions_lock);
	pin_regions_release_discarded(0);
	return is_complete;
}

/* Not a void one: each waiter retries that, and so they would wait for one another for ever. */
static bool is_claimed(const struct pin_share *share)
{
	return share->state == PIN_SHARE_CLAIMED ||
	       (share->is_stale && share->is_busy && !share->is_void);
}

/* Also while another thread is trying it again. */
static bool is_refused(const struct pin_share *share)
{
	return share->state == PIN_SHARE_REFUSED || share->may_retry || share->is_void;
}

static bool any_live_share(bool (*matches)(const struct pin_share *))
{
	bool found = false;

	pin_lock(&pin_regions_lock);
	pin_list_for_each(struct pin_region, region, &pin_regions, link) {
		for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
			found |= region->phase == PIN_REGION_LIVE && matches(&region->shares[slot]);
	}
	pin_unlock(&pin_regions_lock);
	return found;
}

bool pin_regions_catch_up_fully(uint64_t deadline, struct pin_error *error)
{
	bool is_complete = pin_regions_catch_up(error);

	while (any_live_share(is_claimed) && pin_now() < deadline) {
		pin_sleep(RETRY_PAUSE);
		is_complete &= pin_regions_catch_up(error);
	}
	return is_complete;
}

bool pin_regions_have_refusal(void)
{
	return any_live_share(is_refused);
}

bool pin_region_renew_neighbours(const struct pin_region *gone, uint32_t slots)
{
	struct pin_error already_reported;
	uint32_t postponed = 0;
	bool has_neighbours = false;

	pin_lock(&pin_regions_lock);
	pin_list_for_each(struct pin_region, region, &pin_regions, link) {
		if (!mark_stale(region, gone, slots))
			continue;
		has_neighbours = true;
		catch_up(region, &postponed, &already_reported);
	}
	pin_unlock(&pin_regions_lock);
	return has_neighbours;
}

/* Field by field, as some are read without the lock. */
static void forget(struct pin_share *share)
{
	share->state = PIN_SHARE_NONE;
	share->may_retry = share->is_stale = false;
}

static bool withdraw_once(const struct pin_target *target, struct pin_error *error)
{
	bool is_good = true;

	pin_lock(&pin_regions_lock);
	pin_list_for_each(struct pin_region, region, &pin_regions, link) {
		struct pin_share *share = &region->shares[target->slot];

		if (is_good && may_call_about(region, share))
			is_good = unregister(region, share, error);
		else if (share->state <= PIN_SHARE_REFUSED)
			forget(share);
	}
	pin_unlock(&pin_regions_lock);
	return is_good;
}

bool pin_regions_withdraw(const struct pin_target *target, struct pin_error *error)
{
	bool is_good = true;

	/* One pass more after the last user, as a refusal may have been added behind the walk. */
	for (bool had_users = true; is_good && had_users;) {
		had_users = pin_target_has_users(target);
		is_good = withdraw_once(target, error);
		if (is_good && pin_target_has_users(target))
			pin_sleep(RETRY_PAUSE);
	}
	pin_regions_release_discarded(0);
	error->code = is_good ? 0 : EIO;
	return is_good;
}

/* Called and returns with the lock held. */
static void check_after_reset(struct pin_region *region, struct pin_share *share, uint64_t resets)
{
	enum pin_share_state state = share->state;
	struct pin_range range = share->range;
	struct pin_error ignored;

	begin_call(share);
	bool is_lost = pin_call_is_lost(share->target, &range);

	if (is_lost) {
		range.flags |= PIN_RANGE_LOST;
		pin_call_range(share->target,
			       state == PIN_SHARE_ALLOCATED ? PIN_RELEASE : PIN_UNREGISTER, &range,
			       &ignored);
	}
	end_call(region, share, is_lost ? PIN_SHARE_NONE : state);
	share->resets = resets;
	atomic_fetch_add(&dropped_count, is_lost || share->is_stale);
	if (is_lost && state == PIN_SHARE_ALLOCATED) {
		region->is_lost = true;
		region->is_locked = false;
		region->is_mapped = pin_sys_occupy(region->base, region->size, PROT_NONE) == 0;
		pin_budget_refund(region->placement->kind, region->charged);
		region->charged = 0;
		pin_region_update(region, region->ready);
		spoil(region);
		unregister_all(region);
	}
}

/* Returns whether another thread is busy with a share that has yet to be checked. */
static bool check_all_after_reset(const struct pin_target *target, uint64_t resets)
{
	bool is_unfinished = false;

	pin_lock(&pin_regions_lock);
	pin_list_for_each(struct pin_region, region, &pin_regions, link) {
		struct pin_share *share = &region->shares[target->slot];

		if (may_call_about(region, share) && share->resets < resets)
			check_after_reset(region, share, resets);
		else
			is_unfinished |= share->is_busy && pin_share_is_held(share) &&
					 share->resets < resets;
	}
	pin_unlock(&pin_regions_lock);
	return is_unfinished;
}

static void recover_from(const struct pin_target *target, uint64_t deadline)
{
	uint64_t resets = pin_call_count_resets(target);

	while (resets > 0 && check_all_after_reset(target, resets) && pin_now() < deadline)
		pin_sleep(RETRY_PAUSE);
}

void pin_regions_recover(void)
{
	uint64_t deadline = pin_now() + WAIT_FOR_RECOVERY;
	struct pin_error already_reported;

	for (uint32_t slots = pin_active_targets(); slots; slots &= slots - 1) {
		const struct pin_target *target = pin_target_get(__builtin_ctz(slots));

		if (!target)
			continue;
		recover_from(target, deadline);
		pin_target_put(target, PIN_USE_CALL);
	}
	uint64_t dropped = atomic_load(&dropped_count);

	if (dropped == atomic_load(&dropped_and_renewed))
		return;
	pin_debug("a device was reset or lost a range; registering its regions again");
	pin_regions_catch_up_fully(deadline, &already_reported);
	atomic_store(&dropped_and_renewed, dropped);
}

uint64_t pin_regions_losses(void)
{
	return atomic_load_explicit(&losses, memory_order_acquire);
}
