/* budget.c - refuse what would pass a cap or wake the OOM killer.
 *
 * Pinned pages cannot be reclaimed, and the kernel answers a shortage by killing,
 * not with ENOMEM.  So we look before touching them. */
#include "region/budget.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/wait.h"

enum { DEFAULT_PERCENT = 90, DEFAULT_MALLOC_PERCENT = 50 };

/* Page tables, our records and the program itself need room too. */
#define MARGIN(bytes) ((bytes) / 64 + 2 * PIN_MIB)

/* One look at the limits answers for a small share of what it found, for a short while. */
enum { CREDIT_SHARE = 64 };

static _Atomic size_t taken;
static _Atomic size_t taken_by_malloc; /* part of `taken` */
static _Atomic size_t being_faulted;
static _Atomic uint32_t claims_ended;
static _Atomic size_t credit = PIN_SURELY_FITS;
static _Atomic uint64_t credit_end = PIN_FOREVER;

size_t pin_budget(enum pin_kind kind)
{
	if (pin_settings()->max.is_set)
		return pin_settings()->max.bytes;
	return pin_usable_memory() / 100 *
	       (kind == PIN_KIND_MALLOC ? DEFAULT_MALLOC_PERCENT : DEFAULT_PERCENT);
}

size_t pin_budget_taken(void)
{
	return pin_load(&taken);
}

static bool fits(enum pin_kind kind, size_t total)
{
	return (!pin_settings()->max.is_set && total <= PIN_SURELY_FITS) ||
	       total <= pin_budget(kind);
}

static bool refuse(enum pin_kind kind, size_t bytes, size_t in_use, struct pin_error *error)
{
	return pin_refuse(
		error, PIN_CAUSE_BUDGET,
		"cannot pin %s: the budget is %s and %s is in use; raise it with PINALLOC_MAX%s",
		PIN_SIZE(bytes), PIN_SIZE(pin_budget(kind)), PIN_SIZE(in_use),
		pin_settings()->max.is_set
			? ""
			: " (by default a share of the machine's or the cgroup's memory)");
}

bool pin_budget_could_fit(enum pin_kind kind, size_t bytes, struct pin_error *error)
{
	return kind == PIN_KIND_PAGEABLE || fits(kind, bytes) ||
	       refuse(kind, bytes, pin_load(&taken), error);
}

static bool take_from(_Atomic size_t *account, enum pin_kind kind, size_t bytes,
		      struct pin_error *error)
{
	size_t before = pin_load(account);

	do {
		if (!fits(kind, before + bytes))
			return refuse(kind, bytes, before, error);
	} while (!atomic_compare_exchange_weak(account, &before, before + bytes));
	return true;
}

bool pin_budget_take(enum pin_kind kind, size_t bytes, struct pin_error *error)
{
	if (kind == PIN_KIND_PAGEABLE)
		return true;
	if (kind == PIN_KIND_MALLOC && !take_from(&taken_by_malloc, kind, bytes, error))
		return false;
	if (take_from(&taken, PIN_KIND_PINNED, bytes, error))
		return true;
	if (kind == PIN_KIND_MALLOC)
		pin_sub(&taken_by_malloc, bytes);
	return false;
}

void pin_budget_refund(enum pin_kind kind, size_t bytes)
{
	if (kind == PIN_KIND_MALLOC)
		pin_sub(&taken_by_malloc, bytes);
	if (kind != PIN_KIND_PAGEABLE)
		pin_sub(&taken, bytes);
}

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

static bool look_for_room(const struct pin_placement *placement, size_t bytes, size_t others,
			  struct pin_error *error)
{
	size_t needed = others + bytes + MARGIN(bytes);
	size_t on_nodes = available_on_nodes(placement);
	struct pin_memory memory;

	pin_read_memory(&memory);
	if (needed > memory.cgroup_available)
		return pin_refuse(error, PIN_CAUSE_BUDGET,
				  "cannot pin %s: the cgroup's memory limit is %s and only %s is "
				  "available; raise that limit",
				  PIN_SIZE(bytes), PIN_SIZE(memory.cgroup_limit),
				  PIN_SIZE(pin_excess(memory.cgroup_available, others)));
	size_t available = pin_min(memory.machine_available, on_nodes);

	if (needed > available)
		return pin_refuse(error, PIN_CAUSE_BUDGET,
				  "cannot pin %s: only %s is available on %s; free some memory",
				  PIN_SIZE(bytes), PIN_SIZE(pin_excess(available, others)),
				  available == on_nodes ? "the NUMA nodes that it is bound to"
							: "this machine");
	pin_store(&credit, (pin_min(available, memory.cgroup_available) - needed) / CREDIT_SHARE);
	pin_store(&credit_end, pin_now() + PIN_LIFE_OF_CREDIT);
	return true;
}

/* hugetlb pages were set aside at boot, and mmap has reserved ours. */
static bool has_room(const struct pin_placement *placement, size_t bytes, size_t others,
		     struct pin_error *error)
{
	return placement->huge == PIN_HUGE_HUGETLB ||
	       (!pin_policy_is_strict(&placement->policy) && spend_credit(bytes)) ||
	       look_for_room(placement, bytes, others, error);
}

bool pin_room_claim(const struct pin_placement *placement, size_t bytes, bool waits,
		    struct pin_error *error)
{
	for (;;) {
		uint32_t ended = atomic_load(&claims_ended);
		size_t others = atomic_load(&being_faulted);

		if (has_room(placement, bytes, others, error)) {
			if (atomic_compare_exchange_strong(&being_faulted, &others, others + bytes))
				return true;
		} else if (others > 0 && waits && pin_may_wait_for(PIN_RANK_REGION)) {
			pin_wait_while(&claims_ended, ended, PIN_FOREVER);
		} else {
			return false;
		}
	}
}

void pin_room_release(size_t bytes)
{
	atomic_fetch_sub(&being_faulted, bytes);
	atomic_fetch_add(&claims_ended, 1);
	pin_wake_all(&claims_ended);
}

void pin_budget_reset(void)
{
	pin_store(&taken, 0);
	pin_store(&taken_by_malloc, 0);
	pin_store(&being_faulted, 0);
}
