/* backlog.c - queue regions, give each to one thread at a time, and wait for those.
 *
 * A region is in one queue, or in none while it has nothing to do.  It gets a ticket when it
 * enters one, and a thread that settles works only on tickets that are older than its call, so
 * other threads cannot keep it busy for ever.  What follows from older work goes to the front, with
 * the oldest ticket. */
#include "region/backlog.h"

#include "base/wait.h"
#include "region/budget.h"
#include "region/registration.h"
#include "region/room.h"
#include "target/call.h"

_Atomic uint32_t pin_backlog_bell;

static struct pin_queue live PIN_UNDER_REGIONS;
static struct pin_queue to_release PIN_UNDER_REGIONS;
static struct pin_queue to_unmap PIN_UNDER_REGIONS;
static struct pin_queue parked PIN_UNDER_REGIONS;
static struct pin_queue busy PIN_UNDER_REGIONS;
static _Atomic unsigned int queued_sorts;
static uint64_t last_ticket PIN_UNDER_REGIONS;
static struct pin_event work_ended;

static void move(struct pin_region *region, struct pin_queue *queue, bool is_urgent)
	PIN_REQUIRES(pin_regions_lock)
{
	pin_assert_locked(&pin_regions_lock);
	if (region->queue)
		pin_queue_remove(region->queue, &region->link);
	region->queue = queue;
	if (queue)
		(is_urgent ? pin_queue_prepend : pin_queue_append)(queue, &region->link);
	if (queue != &busy || !region->ticket)
		region->ticket = is_urgent ? 1 : ++last_ticket;
	pin_store(&queued_sorts, (live.list.first ? PIN_WORK_LIVE : 0) |
					 (to_unmap.list.first ? PIN_WORK_UNMAP : 0) |
					 (to_release.list.first ? PIN_WORK_RELEASE : 0) |
					 (parked.list.first ? PIN_WORK_RETRY : 0));
}

/* A busy region's thread looks at the facts again before it leaves. */
static void enqueue(struct pin_region *region, bool is_urgent) PIN_REQUIRES(pin_regions_lock)
{
	struct pin_queue *queue = region->recorded_by ? &to_release : &to_unmap;

	region->parked = 0;
	if (region->phase == PIN_BUILDING || region->queue == &busy)
		return;
	if (region->phase == PIN_LIVE)
		queue = pin_registration_next(region) >= 0 ? &live : NULL;
	move(region, queue, is_urgent || (region->queue && region->queue != &parked));
}

static void enqueue_all(void) PIN_REQUIRES(pin_regions_lock)
{
	pin_for_each_region(region)
		enqueue(region, false);
}

static void renew_neighbours(const struct pin_region *region, int slot)
	PIN_REQUIRES(pin_regions_lock)
{
	pin_for_each_region_in(other, region->base, region->size) {
		if (other->phase != PIN_DISCARDED) {
			other->stale |= 1U << slot;
			enqueue(other, true);
		}
	}
}

static void take_steps(struct pin_region *region, struct pin_error *error)
	PIN_REQUIRES(pin_regions_lock)
{
	for (int slot; (slot = pin_registration_next(region)) >= 0;)
		if (pin_registration_step(region, slot, error))
			renew_neighbours(region, slot);
}

static bool work_on(struct pin_region *region, struct pin_error *error)
	PIN_REQUIRES(pin_regions_lock)
{
	uint32_t ranks = pin_enter_rank(PIN_RANK_REGION);

	move(region, &busy, false);
	take_steps(region, error);
	if (region->phase == PIN_BUILDING && region->provider &&
	    !(region->recorded_by >> region->provider->slot & 1) && !region->is_locked) {
		pin_refuse(error, PIN_CAUSE_DRIVER, "plugin %s was detached meanwhile",
			   region->provider->ops.name);
		pin_region_set_discarded(region);
		take_steps(region, NULL);
	}
	bool is_done_with = region->phase == PIN_DISCARDED && !region->recorded_by;

	if (is_done_with)
		pin_region_unmap(region);
	if (region->phase == PIN_BUILDING)
		region->phase = PIN_LIVE;
	bool is_live = region->phase == PIN_LIVE;

	if (is_live && !region->recorded_by && region->placement->kind->unregistered)
		region->placement->kind->unregistered(region);
	move(region, region->parked && !is_done_with ? &parked : NULL, false);
	if (is_done_with)
		pin_region_free(region);
	pin_announce(&work_ended, &pin_regions_lock);
	pin_ranks_held = ranks;
	return is_live;
}

/* Its maker has kept the provider from being detached until now. */
static bool end_building(struct pin_region *region, struct pin_error *error)
	PIN_REQUIRES(pin_regions_lock)
{
	const struct pin_target *provider = region->provider;
	bool is_live = work_on(region, error);

	if (provider)
		pin_target_put(provider, PIN_USE_CALL);
	return is_live;
}

bool pin_backlog_admit(struct pin_region *region, size_t ready, struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	pin_region_set_bounds(region, ready);
	if (region->may_be_unlocked)
		pin_region_lock_again(region, region->base, ready);
	region->may_be_unlocked = false;
	if (region->placement->kind->timing == PIN_WHEN_MADE)
		return end_building(region, error);
	region->phase = PIN_LIVE;
	enqueue(region, false);
	return true;
}

void pin_backlog_abandon(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	pin_region_set_discarded(region);
	end_building(region, NULL);
}

void pin_backlog_discard(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	pin_region_set_discarded(region);
	enqueue(region, false);
}

void pin_backlog_queue(struct pin_region *region)
{
	pin_assert(region->phase == PIN_LIVE);
	enqueue(region, false);
}

static uint32_t reviewed_targets PIN_UNDER_REGIONS;

bool pin_backlog_review_targets(void)
{
	PIN_GUARD(&pin_regions_lock);
	uint32_t targets = pin_targets_for(&pin_pinned_kind);
	bool is_news = targets != reviewed_targets;

	reviewed_targets = targets;
	if (is_news)
		enqueue_all();
	return is_news;
}

uint64_t pin_backlog_review_resets(void)
{
	static _Atomic uint64_t reviews; /* written under the lock */

	for (uint32_t slots = pin_active_targets(); slots; slots &= slots - 1) {
		const struct pin_target *target = pin_target_get(__builtin_ctz(slots));

		if (!target)
			continue;
		uint64_t count = pin_call_count_resets(target);

		pin_lock(&pin_regions_lock);
		if (pin_registrations_note_resets(target, count)) {
			enqueue_all();
			pin_add(&reviews, 1);
		}
		pin_unlock(&pin_regions_lock);
		pin_target_put(target, PIN_USE_CALL);
	}
	return pin_load(&reviews);
}

static struct pin_region *first_in(const struct pin_queue *queue) PIN_REQUIRES(pin_regions_lock)
{
	return pin_list_entry(queue->list.first, struct pin_region, link);
}

void pin_backlog_retry(void)
{
	PIN_GUARD(&pin_regions_lock);
	while (first_in(&parked))
		enqueue(first_in(&parked), false);
}

/* A region can be discarded during its first registration.  No plugin has a record of it then, but
 * to wait for it is to wait for a driver, which some requests must not. */
static unsigned int sort_of(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	if (region->phase == PIN_DISCARDED)
		return region->recorded_by || region->is_in_call ? PIN_WORK_RELEASE
								 : PIN_WORK_UNMAP;
	return region->phase == PIN_LIVE ? PIN_WORK_LIVE : PIN_WORK_BUILDING;
}

static bool is_due(const struct pin_region *region, unsigned int sorts, uint64_t last)
	PIN_REQUIRES(pin_regions_lock)
{
	return region && sort_of(region) & sorts && region->ticket <= last;
}

static struct pin_region *find_due(unsigned int sorts, uint64_t last) PIN_REQUIRES(pin_regions_lock)
{
	const struct pin_queue *queues[] = { &to_unmap, &to_release, &live };

	for (size_t i = 0; i < PIN_COUNT_OF(queues); i++)
		if (is_due(first_in(queues[i]), sorts, last))
			return first_in(queues[i]);
	return NULL;
}

static bool is_any_busy(unsigned int sorts, uint64_t last) PIN_REQUIRES(pin_regions_lock)
{
	pin_list_for_each(struct pin_region, region, &busy.list, link)
		if (is_due(region, sorts, last))
			return true;
	return false;
}

void pin_backlog_settle(unsigned int sorts, bool waits)
{
	waits &= pin_may_wait_for(PIN_RANK_REGION);
	PIN_GUARD(&pin_regions_lock);
	for (uint64_t last = ++last_ticket;;) {
		struct pin_region *region = find_due(sorts, last);

		if (region)
			work_on(region, NULL);
		else if (waits && is_any_busy(sorts, last))
			pin_await(&work_ended, &pin_regions_lock);
		else
			break;
	}
}

static struct pin_region *find_unsettled(const void *start, size_t size, bool waits)
	PIN_REQUIRES(pin_regions_lock)
{
	pin_for_each_region_in(region, start, size)
		if (region->queue == &busy ? waits : region->queue && region->queue != &parked)
			return region;
	return NULL;
}

void pin_backlog_settle_range(const void *start, size_t size)
{
	bool waits = pin_may_wait_for(PIN_RANK_REGION);

	PIN_GUARD(&pin_regions_lock);
	pin_for_each_region_in(region, start, size)
		if (region->queue == &parked)
			enqueue(region, false);
	for (struct pin_region *region; (region = find_unsettled(start, size, waits));) {
		if (region->queue == &busy)
			pin_await(&work_ended, &pin_regions_lock);
		else
			work_on(region, NULL);
	}
}

bool pin_backlog_work_now(struct pin_region *region)
{
	pin_assert(!pin_backlog_is_busy(region) && region->phase != PIN_BUILDING);
	region->parked = 0;
	return work_on(region, NULL);
}

bool pin_backlog_is_busy(const struct pin_region *region)
{
	return region->queue == &busy;
}

void pin_backlog_await(void)
{
	pin_await(&work_ended, &pin_regions_lock);
}

void pin_backlog_announce(void)
{
	pin_announce(&work_ended, &pin_regions_lock);
}

bool pin_backlog_has(unsigned int sorts)
{
	return pin_load(&queued_sorts) & sorts;
}

uint32_t pin_backlog_ring(void)
{
	uint32_t rings = atomic_fetch_add(&pin_backlog_bell, 1) + 1;

	pin_wake_all(&pin_backlog_bell);
	return rings;
}

/* Other threads' half-made regions stay as they are. */
void pin_backlog_fork(enum pin_fork_phase phase)
{
	if (phase != PIN_FORK_CHILD)
		return;
	pin_vouch_for(&pin_regions_lock);
	pin_for_each_region(region) {
		pin_registrations_clear(region);
		pin_region_inherit(region);
		move(region, NULL, false);
		enqueue(region, false);
	}
	pin_is_all_locked = false;
	pin_budget_reset();
	pin_room_reset();
	reviewed_targets = 0;
	/* A signal handler may have forked while this thread waited for another's work. */
	pin_announce(&work_ended, &pin_regions_lock);
}
