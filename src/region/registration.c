/* registration.c - the states of a registration, and the steps between them. */
#include "region/registration.h"

#include "base/diag.h"
#include "base/settings.h"
#include "region/budget.h"
#include "region/caller-pages.h"
#include "region/room.h"
#include "region/withhold.h"
#include "target/call.h"
#include "target/runtime.h"

enum action {
	REST,
	NOTE,  /* no call is needed */
	OFFER, /* register_range; its success can also be a borrowing, and its failure a delay */
	ASK,   /* is_lost, which fails if so */
	END,   /* unregister_range or release; a failure parks the registration */
	DROP   /* the same for a lost range, whatever the plugin says */
};

static const struct transition {
	enum action action;
	enum pin_registration_state if_done;
	enum pin_registration_state if_failed;
} transitions[PIN_REGISTRATION_STATES][PIN_GOALS] = {
	[PIN_ABSENT][PIN_KNOWN] = { OFFER, PIN_OWN, PIN_REFUSED },
	[PIN_ABSENT][PIN_RENEWED] = { OFFER, PIN_OWN, PIN_REFUSED },

	[PIN_REFUSED][PIN_RENEWED] = { OFFER, PIN_OWN, PIN_REFUSED },
	[PIN_REFUSED][PIN_GONE] = { NOTE, PIN_ABSENT, PIN_ABSENT },

	[PIN_OWN][PIN_RENEWED] = { NOTE, PIN_OWN, PIN_OWN },
	[PIN_OWN][PIN_CHECKED] = { ASK, PIN_OWN, PIN_LOST },
	[PIN_OWN][PIN_GONE] = { END, PIN_ABSENT, PIN_OWN },

	[PIN_BORROWED][PIN_RENEWED] = { END, PIN_ABSENT, PIN_VOID },
	[PIN_BORROWED][PIN_CHECKED] = { ASK, PIN_BORROWED, PIN_LOST },
	[PIN_BORROWED][PIN_GONE] = { END, PIN_ABSENT, PIN_BORROWED },

	[PIN_INTRUDING][PIN_KNOWN] = { END, PIN_REFUSED, PIN_VOID },
	[PIN_INTRUDING][PIN_RENEWED] = { END, PIN_ABSENT, PIN_VOID },
	[PIN_INTRUDING][PIN_CHECKED] = { ASK, PIN_INTRUDING, PIN_LOST },
	[PIN_INTRUDING][PIN_GONE] = { END, PIN_ABSENT, PIN_VOID },

	[PIN_VOID][PIN_KNOWN] = { END, PIN_ABSENT, PIN_VOID },
	[PIN_VOID][PIN_RENEWED] = { END, PIN_ABSENT, PIN_VOID },
	[PIN_VOID][PIN_CHECKED] = { ASK, PIN_VOID, PIN_LOST },
	[PIN_VOID][PIN_GONE] = { END, PIN_ABSENT, PIN_VOID },

	[PIN_LOST][PIN_KNOWN... PIN_GONE] = { DROP, PIN_ABSENT, PIN_ABSENT },
};

/* What all of a slot's registrations have in common. */
static struct slot {
	uint64_t serial PIN_UNDER_REGIONS; /* of the target that `resets` is about */
	uint64_t resets PIN_UNDER_REGIONS;
	struct pin_error failure PIN_UNDER_REGIONS; /* the latest */
	_Atomic uint64_t refuses_plain_pages;       /* a target's serial; read without the lock */
} slots[PIN_MAX_PLUGINS];

static uint64_t resets_of(int slot) PIN_REQUIRES(pin_regions_lock)
{
	return slots[slot].serial == pin_target_at(slot)->serial ? slots[slot].resets : 0;
}

bool pin_registrations_note_resets(const struct pin_target *target, uint64_t count)
{
	if (count <= resets_of(target->slot))
		return false;
	slots[target->slot].serial = target->serial;
	slots[target->slot].resets = count;
	return true;
}

static enum pin_goal goal_of(const struct pin_region *region, int slot, uint32_t takers)
	PIN_REQUIRES(pin_regions_lock)
{
	if (region->recorded_by >> slot & 1 && region->registrations[slot].resets < resets_of(slot))
		return PIN_CHECKED;
	if (region->phase == PIN_DISCARDED || region->is_lost || region->is_demoted ||
	    !(takers >> slot & 1))
		return PIN_GONE;
	if (region->method == PIN_METHOD_DRIVER && region->provider &&
	    !(takers >> region->provider->slot & 1))
		return PIN_GONE; /* the memory goes with its provider */
	return region->stale >> slot & 1 ? PIN_RENEWED : PIN_KNOWN;
}

static bool is_allocation(const struct pin_region *region, int slot) PIN_REQUIRES(pin_regions_lock)
{
	return region->method == PIN_METHOD_DRIVER && region->provider == pin_target_at(slot);
}

/* An allocation goes back only when the others have let go of it. */
static bool has_step(const struct pin_region *region, int slot, uint32_t takers)
	PIN_REQUIRES(pin_regions_lock)
{
	enum action action =
		transitions[region->registrations[slot].state][goal_of(region, slot, takers)]
			.action;

	return action != REST && (action == NOTE || !(region->parked >> slot & 1)) &&
	       !(action == END && is_allocation(region, slot) && region->recorded_by != 1U << slot);
}

/* The provider comes first: the others may rest on its pinning. */
int pin_registration_next(const struct pin_region *region)
{
	uint32_t takers = pin_region_takers(region);
	int order[PIN_MAX_PLUGINS];

	pin_assert_locked(&pin_regions_lock);
	if (region->provider && has_step(region, region->provider->slot, takers))
		return region->provider->slot;
	for (int i = 0, count = pin_target_order(order); i < count; i++)
		if (has_step(region, order[i], takers))
			return order[i];
	return -1;
}

/* Every target that needs a lead gets the very same range, which one driver below them all can
 * then count. */
static void add_lead(struct pin_range *range, const struct pin_region *region)
	PIN_REQUIRES(pin_regions_lock)
{
	if (region->method == PIN_METHOD_DRIVER) {
		range->base = region->registrations[region->provider->slot].range.base;
		range->length = region->registrations[region->provider->slot].range.length;
	} else {
		range->base = region->base - region->lead;
		range->length += region->lead;
	}
	if (range->base == region->base)
		range->flags |= PIN_RANGE_NO_LEAD;
}

struct pin_range pin_range_for(const struct pin_region *region, const struct pin_target *target)
{
	const struct pin_placement *placement = region->placement;
	bool is_passive = region->phase == PIN_LIVE && pin_runtime_is(is_shut_down);
	struct pin_range range = {
		.size = sizeof(struct pin_range),
		.flags = is_passive ? PIN_RANGE_PASSIVE : 0,
		.base = region->base,
		.length = region->size,
		.device =
			placement->device.serial == target->serial ? placement->device.ordinal : -1,
		.node = pin_placement_node(placement),
		.context = placement->contexts[target->slot],
	};

	if (pin_target_offers(target, PIN_OFFER_NEEDS_LEAD) &&
	    placement->kind != &pin_callers_kind && region->base)
		add_lead(&range, region);
	if (placement->kind->complete_range)
		placement->kind->complete_range(region, &range);
	return range;
}

static void set_state(struct pin_region *region, int slot, enum pin_registration_state state)
	PIN_REQUIRES(pin_regions_lock)
{
	region->recorded_by = (region->recorded_by & ~(1U << slot)) | (uint32_t)(state >= PIN_OWN)
									      << slot;
	region->registrations[slot].state = state;
}

void pin_registrations_clear(struct pin_region *region)
{
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
		set_state(region, slot, PIN_ABSENT);
	region->parked = 0;
	region->is_in_call = false;
}

bool pin_registration_allocate(struct pin_region *region, struct pin_range *range,
			       struct pin_error *error)
{
	pin_lock(&pin_regions_lock);
	const struct pin_target *provider = region->provider;
	int slot = provider->slot;

	pin_assert(region->phase == PIN_BUILDING && is_allocation(region, slot));
	region->registrations[slot].resets = resets_of(slot);
	pin_unlock(&pin_regions_lock);
	if (atomic_load(&pin_runtime) && atomic_load(&pin_runtime)->has_devices())
		range->flags |= PIN_RANGE_OUTLAST;
	if (!pin_call_range(provider, PIN_ALLOCATE, range, error))
		return false;
	pin_lock(&pin_regions_lock);
	region->registrations[slot].range = *range;
	set_state(region, slot, PIN_OWN);
	pin_unlock(&pin_regions_lock);
	return true;
}

/* A step is made while the lock is dropped, so it has copies of all that the lock guards. */
struct step {
	const struct pin_region *region;
	size_t size;
	const struct pin_target *target;
	struct transition transition;
	struct pin_range range;
	bool is_vital;   /* to a region that is being built */
	bool is_release; /* of a region that is done with */
	bool is_allocation;
	bool is_locked;
	bool may_lack_pages;
	size_t uncharged; /* the holes that the budget has yet to hear of */
	size_t charged;
	bool was_borrowed;
	bool may_borrow;
	bool is_to_repeat; /* at the next retry */
	struct pin_error error;
};

/* A leftover is a discarded region that the target still has.  Its pages may have been unmapped
 * since, so only a caller's range that was there before may borrow it. */
static bool meets_leftover(const struct pin_region *region, int slot) PIN_REQUIRES(pin_regions_lock)
{
	pin_for_each_region_in(other, region->base, region->size)
		if (other->phase == PIN_DISCARDED && other->recorded_by >> slot & 1 &&
		    (region->placement->kind != &pin_callers_kind || region->stamp > other->stamp))
			return true;
	return false;
}

static void report_unregistered(struct step *step)
{
	struct pin_error error = step->error;

	error.cause = PIN_CAUSE_REGISTRATION;
	if (!step->is_vital)
		pin_downgrade(&error, "its devices will treat those blocks as pageable (pin_query "
				      "lists them; PINALLOC_STRICT makes this an error)");
}

/* The driver will bring in the pages that nobody has touched, so the machine must have room. */
static bool call_register(struct step *step)
{
	const struct pin_region *region = step->region;
	struct pin_claim claim;

	if (region->placement->kind == &pin_callers_kind &&
	    !pin_pages_are_writable(region->base, step->size))
		step->range.flags |= PIN_RANGE_READ_ONLY;
	if (!step->may_lack_pages)
		return pin_call_range(step->target, PIN_REGISTER, &step->range, &step->error);
	struct pin_pages pages = pin_pages_under(region->base, step->size);

	if (!pin_budget_take(region->placement->kind, step->uncharged, &step->error))
		return false;
	step->charged = step->uncharged;
	if (!pin_room_claim(&claim, region->placement, pin_pages_absent(&pages), &step->error))
		return false;
	pin_sys_advise(region->base, step->size, MADV_HUGEPAGE);
	bool is_done = pin_call_range(step->target, PIN_REGISTER, &step->range, &step->error);

	pin_room_release(&claim);
	return is_done;
}

static enum pin_registration_state offer(struct step *step)
{
	bool is_done = call_register(step);
	int code = step->error.code;

	if (is_done && !(step->range.flags & PIN_RANGE_BORROWED))
		return step->transition.if_done;
	if (is_done && step->may_borrow)
		return PIN_BORROWED;
	if (is_done)
		pin_fail_for(&step->error, EEXIST, PIN_CAUSE_DRIVER,
			     "plugin %s has not let go of an earlier registration in its pages",
			     step->target->ops.name);
	step->is_to_repeat =
		step->range.flags & PIN_RANGE_PASSIVE && (code == EAGAIN || code == EEXIST);
	if (step->is_to_repeat && code == EAGAIN)
		return PIN_ABSENT;
	report_unregistered(step);
	return is_done ? PIN_INTRUDING : step->transition.if_failed;
}

static bool end(struct step *step)
{
	static atomic_bool has_warned;

	if (step->transition.action == DROP)
		step->range.flags |= PIN_RANGE_LOST;
	else if (step->is_allocation && step->is_locked) /* the driver may keep the pages */
		pin_sys_unlock(step->region->base, step->size);
	if (pin_call_range(step->target, step->is_allocation ? PIN_RELEASE : PIN_UNREGISTER,
			   &step->range, &step->error) ||
	    step->transition.action == DROP)
		return true;
	step->is_to_repeat = true;
	if (step->is_release && step->error.code != ESHUTDOWN && step->error.code != EBUSY &&
	    !atomic_exchange(&has_warned, true))
		pin_warn("%s; keeping it, to try again later", step->error.text);
	else if (step->was_borrowed && step->transition.if_failed == PIN_VOID)
		report_unregistered(step);
	return false;
}

static enum pin_registration_state act(struct step *step)
{
	const struct transition *transition = &step->transition;

	if (transition->action == OFFER)
		return offer(step);
	bool is_done = transition->action == ASK ? !pin_call_is_lost(step->target, &step->range)
						 : end(step);

	return is_done ? transition->if_done : transition->if_failed;
}

static struct step prepare(struct pin_region *region, int slot, enum pin_goal goal)
	PIN_REQUIRES(pin_regions_lock)
{
	struct pin_registration *registration = &region->registrations[slot];
	struct step step = { .region = region,
			     .target = pin_target_at(slot),
			     .transition = transitions[registration->state][goal],
			     .range = registration->range,
			     .is_release = region->phase == PIN_DISCARDED,
			     .is_allocation = is_allocation(region, slot),
			     .is_locked = region->is_locked,
			     .was_borrowed = registration->state == PIN_BORROWED };

	/* These are noted before the call.  So a reset, or the end of a neighbour, during the call
	 * leads to another step. */
	if (goal == PIN_RENEWED)
		region->stale &= ~(1U << slot);
	if (step.transition.action == OFFER || step.transition.action == ASK)
		registration->resets = resets_of(slot);
	if (step.transition.action == OFFER) {
		pin_region_seal(region);
		pin_withhold_if_needed(region);
		step.range = pin_range_for(region, step.target);
		step.may_lack_pages =
			!region->recorded_by && (region->hole_bytes > 0 ||
						 region->placement->kind->timing != PIN_WHEN_MADE);
		step.uncharged = region->hole_bytes > 0 ? region->ready - region->charged : 0;
		step.may_borrow = !meets_leftover(region, slot);
		step.is_vital = region->phase == PIN_BUILDING &&
				(pin_settings()->strict || pin_region_needs(region, slot) ||
				 (region->placement->kind == &pin_callers_kind &&
				  pin_target_registers(step.target)));
	}
	if ((step.transition.action == END || step.transition.action == DROP) && step.is_release &&
	    region->is_mapped && region->recorded_by == 1U << slot)
		step.range.flags |= PIN_RANGE_LAST;
	step.size = region->size;
	return step;
}

bool pin_registration_step(struct pin_region *region, int slot, struct pin_error *error)
{
	struct pin_registration *registration = &region->registrations[slot];
	struct step step = prepare(region, slot, goal_of(region, slot, pin_region_takers(region)));
	enum pin_registration_state state = step.transition.if_done;
	bool may_have_lent = region->recorded_by >> slot & 1 &&
			     !(registration->range.flags & PIN_RANGE_BORROWED);

	if (step.transition.action == REST) /* the target has been closed or reopened just now */
		return false;
	if (step.transition.action != NOTE) {
		region->is_in_call = true;
		pin_unlock(&pin_regions_lock);
		state = act(&step);
		pin_lock(&pin_regions_lock);
		region->is_in_call = false;
	}
	registration->range = step.range;
	region->charged += region->is_demoted ? 0 : step.charged;
	set_state(region, slot, region->is_demoted ? PIN_ABSENT : state);
	if (step.is_to_repeat) {
		region->parked |= 1U << slot;
		region->stale |= (uint32_t)(state == PIN_REFUSED) << slot;
	}
	if (step.error.code)
		slots[slot].failure = step.error;
	if (step.error.code && step.is_vital) {
		if (step.error.code == ENOTSUP && step.target == region->provider &&
		    pin_placement_leaves_method_open(region->placement))
			pin_store(&slots[slot].refuses_plain_pages, step.target->serial);
		*error = step.error;
		pin_region_set_discarded(region);
	}
	if (state == PIN_ABSENT && is_allocation(region, slot) &&
	    (step.transition.action == DROP || !step.is_release))
		pin_region_lose(region);
	pin_region_update(region);
	/* Only a caller's range can have a page in common with another region. */
	return may_have_lent && state == PIN_ABSENT && region->placement->kind == &pin_callers_kind;
}

bool pin_target_registers(const struct pin_target *target)
{
	return pin_target_offers(target, PIN_OFFER_REGISTER) &&
	       pin_load(&slots[target->slot].refuses_plain_pages) != target->serial;
}

bool pin_registrations_remain(int slot, struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	*error = slots[slot].failure;
	pin_for_each_region(region)
		if (region->recorded_by >> slot & 1)
			return true;
	return false;
}

bool pin_registrations_are_refused(uint32_t wanted, struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		if (!(wanted >> slot & 1) || !slots[slot].failure.code)
			continue;
		*error = slots[slot].failure;
		pin_for_each_region(region) {
			enum pin_registration_state state = region->registrations[slot].state;

			if (region->phase == PIN_LIVE &&
			    (state == PIN_REFUSED || state == PIN_INTRUDING || state == PIN_VOID))
				return true;
		}
	}
	return false;
}
