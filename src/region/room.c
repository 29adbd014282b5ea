/* room.c - look for room before touching pages, and agree on it with whoever else is looking.
 *
 * Pinned pages cannot be reclaimed, and the kernel answers a shortage by killing, not with ENOMEM.
 *
 * A claim is entered in each limit's ledger, then the other claims are read, and then the room.  So
 * of two that race, at least one sees the other.  A claim that fits beside the others goes ahead at
 * once.  One that would fit without them waits, since they may be withdrawn, and count twice while
 * their pages come in.  Of those that wait, only the first in the ledger stays entered. */
#include "region/room.h"

#include "base/file.h"
#include "base/ledger.h"
#include "base/text.h"
#include "base/wait.h"
#include "region/budget.h"

/* Page tables, our records and the program itself need room too. */
#define MARGIN(bytes) ((bytes) / 64 + 2 * PIN_MIB)

/* Reading the limits is slow.  So after each reading, this process may pin one 512th of the free
 * memory that it found, for a short while, with no new reading and no entry in a ledger.  That is
 * its credit. It would take 512 processes, all spending theirs at once, to use the free memory up.
 */
enum { CREDIT_SHARE = 512 };

static _Atomic size_t being_faulted; /* by this process */
static _Atomic uint32_t claims_ended;
static _Atomic size_t credit = PIN_SURELY_FITS;
static _Atomic uint64_t credit_end = PIN_FOREVER;

struct look {
	const struct pin_placement *placement;
	struct pin_memory memory;
	size_t others[PIN_MOST_LIMITS];
	bool is_on_nodes;
};

static bool spend_credit(size_t bytes)
{
	size_t left = pin_load(&credit);

	if (pin_now() > pin_load(&credit_end))
		return false;
	while (left >= bytes)
		if (atomic_compare_exchange_weak(&credit, &left, left - bytes))
			return true;
	return false;
}

/* On the nodes that the pages are confined to, or SIZE_MAX if they are not. */
static size_t available_on_nodes(const struct pin_placement *placement)
{
	struct pin_policy policy = placement->policy;
	size_t sum = 0;

	if (placement->spread == PIN_SPREAD_ENVIRONMENT)
		pin_sys_get_policy(&policy);
	/* The kernel has already narrowed a binding to the cpuset. */
	if (!pin_policy_is_strict(&policy) && !pin_cpuset_confines(&policy.nodes))
		return SIZE_MAX;
	for (int node = -1; (node = pin_nodes_next(&policy.nodes, node)) >= 0;)
		if (__builtin_add_overflow(sum, pin_node_available(node), &sum))
			return SIZE_MAX;
	return sum;
}

static void read_room(void *arg)
{
	struct look *look = arg;
	size_t on_nodes = available_on_nodes(look->placement);
	struct pin_limit *machine = &look->memory.limits[0];

	pin_read_memory(&look->memory);
	look->is_on_nodes = on_nodes < machine->available;
	machine->available = pin_min(machine->available, on_nodes);
}

static size_t left_under(const struct look *look, int limit)
{
	return pin_excess(look->memory.limits[limit].available, look->others[limit]);
}

static int tightest_limit(const struct look *look)
{
	int tightest = 0;

	for (int limit = 1; limit < look->memory.limit_count; limit++)
		if (left_under(look, limit) <= left_under(look, tightest))
			tightest = limit;
	return tightest;
}

static bool refuse(const struct look *look, size_t bytes, struct pin_error *error)
{
	int index = tightest_limit(look);
	const struct pin_limit *limit = &look->memory.limits[index];

	if (index > 0)
		return pin_refuse(error, PIN_CAUSE_BUDGET,
				  "cannot pin %s: the cgroup's memory limit is %s and only %s is "
				  "available; raise its %s",
				  PIN_SIZE(bytes), PIN_SIZE(limit->bytes),
				  PIN_SIZE(left_under(look, index)), limit->name);
	return pin_refuse(error, PIN_CAUSE_BUDGET,
			  "cannot pin %s: only %s is available on %s; free some memory",
			  PIN_SIZE(bytes), PIN_SIZE(left_under(look, 0)),
			  look->is_on_nodes ? "the NUMA nodes that it is bound to"
					    : "this machine");
}

static void enter(const struct pin_claim *claim, uint32_t place, bool is_entered)
{
	atomic_fetch_add(&being_faulted, is_entered ? claim->bytes : -claim->bytes);
	for (int limit = 0; limit < claim->ledger_count; limit++)
		pin_ledger_enter(claim->ledgers[limit], place, is_entered ? claim->bytes : 0);
}

/* Returns whether another claim comes before this one. */
static bool read_claims(struct look *look, const struct pin_claim *claim, uint32_t place,
			bool is_entered)
{
	/* The ledgers have our other threads too, but not those on credit, and a sandbox may have
	 * none. */
	size_t here = pin_excess(atomic_load(&being_faulted), is_entered ? claim->bytes : 0);
	bool is_behind = false;

	for (int limit = 0; limit < PIN_MOST_LIMITS; limit++) {
		int ledger = limit < claim->ledger_count ? claim->ledgers[limit] : -1;
		size_t before = pin_ledger_sum(ledger, 0, place);
		size_t after = pin_ledger_sum(ledger, place + 1, PIN_LEDGER_PLACES);

		look->others[limit] = pin_max(before + after, here);
		is_behind |= before > 0 || here > before + after;
	}
	return is_behind;
}

static bool fits_alone(const struct look *look, size_t needed)
{
	for (int limit = 0; limit < look->memory.limit_count; limit++)
		if (needed > look->memory.limits[limit].available)
			return false;
	return true;
}

/* The claim is entered on return, whatever the answer. */
static bool contend(struct look *look, const struct pin_claim *claim, size_t needed)
{
	uint32_t place = pin_ledger_choose_place();
	uint64_t deadline = 0;
	uint64_t pause = 0;
	size_t least_seen = SIZE_MAX;
	bool is_entered = true;
	bool fits;

	for (enter(claim, place, true);;) {
		uint32_t ended = atomic_load(&claims_ended);
		bool is_behind = read_claims(look, claim, place, is_entered);

		fits = pin_with_descriptors(read_room, look);
		int limit = tightest_limit(look);
		size_t available = look->memory.limits[limit].available;

		fits = fits && needed <= left_under(look, limit);
		if (available + PIN_MIB < least_seen) { /* their pages are coming in */
			least_seen = available;
			deadline = pin_now() + PIN_WAIT_FOR_CLAIM;
		}
		if (fits ? is_entered
			 : !fits_alone(look, needed) || pin_now() > deadline ||
				    !pin_may_wait_for(PIN_RANK_DRIVER))
			break;
		if (fits || (is_entered && is_behind))
			enter(claim, place, is_entered = fits);
		pause = pin_next_pause(pause, PIN_PAUSE_FOR_CLAIM);
		if (!fits)
			pin_wait_while(&claims_ended, ended, pin_now() + pause + place % pause);
	}
	if (!is_entered)
		atomic_fetch_add(&being_faulted, claim->bytes);
	return fits;
}

static bool look_alone(struct look *look, size_t bytes, struct pin_error *error)
{
	if (!pin_with_descriptors(read_room, look))
		return pin_refuse(error, PIN_CAUSE_BUDGET,
				  "cannot pin %s: no descriptor is free to read the memory limits; "
				  "see `ulimit -n`",
				  PIN_SIZE(bytes));
	return fits_alone(look, bytes + MARGIN(bytes)) || refuse(look, bytes, error);
}

bool pin_room_could_fit(const struct pin_placement *placement, size_t bytes,
			struct pin_error *error)
{
	return look_alone(&(struct look){ .placement = placement }, bytes, error);
}

bool pin_room_is_ample(const struct pin_placement *placement, size_t bytes)
{
	return (pin_now() <= pin_load(&credit_end) && bytes <= pin_load(&credit)) ||
	       pin_room_could_fit(placement, 2 * bytes, &(struct pin_error){ 0 });
}

static bool look_for_room(struct pin_claim *claim, const struct pin_placement *placement,
			  struct pin_error *error)
{
	struct look look = { .placement = placement };
	size_t needed = claim->bytes + MARGIN(claim->bytes);

	if (!look_alone(&look, claim->bytes, error))
		return false;
	if (claim->bytes <= left_under(&look, tightest_limit(&look)) / CREDIT_SHARE) {
		atomic_fetch_add(&being_faulted, claim->bytes);
	} else {
		for (; claim->ledger_count < look.memory.limit_count; claim->ledger_count++)
			claim->ledgers[claim->ledger_count] =
				pin_open_limit(&look.memory, claim->ledger_count);
		if (!contend(&look, claim, needed)) {
			pin_room_release(claim);
			return refuse(&look, claim->bytes, error);
		}
	}
	pin_store(&credit,
		  pin_excess(left_under(&look, tightest_limit(&look)), needed) / CREDIT_SHARE);
	pin_store(&credit_end, pin_now() + PIN_LIFE_OF_CREDIT);
	return true;
}

bool pin_room_claim(struct pin_claim *claim, const struct pin_placement *placement, size_t bytes,
		    struct pin_error *error)
{
	/* hugetlb pages were set aside at boot, and mmap reserves ours. */
	*claim = (struct pin_claim){ .bytes = placement->huge == PIN_HUGE_HUGETLB ? 0 : bytes };
	if (claim->bytes > 0 && (pin_policy_is_strict(&placement->policy) || !spend_credit(bytes)))
		return look_for_room(claim, placement, error);
	atomic_fetch_add(&being_faulted, claim->bytes);
	return true;
}

void pin_room_release(struct pin_claim *claim)
{
	/* Not below zero: a signal handler may have forked, and this be the child. */
	pin_sub_to_zero(&being_faulted, claim->bytes);
	while (claim->ledger_count > 0)
		pin_ledger_close(claim->ledgers[--claim->ledger_count]);
	atomic_fetch_add(&claims_ended, 1);
	pin_wake_all(&claims_ended);
}

void pin_room_reset(void)
{
	pin_store(&being_faulted, 0);
}
