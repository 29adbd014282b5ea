/* placement.c - put a region's pages on their nodes, before they are first touched. */
#include "region/placement.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "region/prefault.h"
#include "region/topology.h"

#include <linux/mempolicy.h>
#include <string.h>

bool pin_placement_equals(const struct pin_placement *a, const struct pin_placement *b)
{
	return a->kind == b->kind && a->method == b->method && a->huge == b->huge &&
	       a->hugetlb_page_size == b->hugetlb_page_size && a->spread == b->spread &&
	       a->policy.mode == b->policy.mode &&
	       memcmp(&a->policy.nodes, &b->policy.nodes, sizeof(a->policy.nodes)) == 0 &&
	       a->omits_fork == b->omits_fork && a->needs_no_fork_copy == b->needs_no_fork_copy &&
	       a->part_size == b->part_size && a->device.serial == b->device.serial &&
	       a->device.ordinal == b->device.ordinal &&
	       a->device.is_required == b->device.is_required;
}

bool pin_placement_needs_own_pages(const struct pin_placement *placement)
{
	return placement->huge != PIN_HUGE_AUTO || placement->spread == PIN_SPREAD_STRIPES ||
	       placement->omits_fork;
}

bool pin_placement_leaves_method_open(const struct pin_placement *placement)
{
	return placement->kind == &pin_pinned_kind && !placement->method &&
	       !pin_settings()->method && !pin_placement_needs_own_pages(placement);
}

int pin_placement_node(const struct pin_placement *placement)
{
	if (placement->spread != PIN_SPREAD_POLICY ||
	    pin_nodes_count(&placement->policy.nodes) != 1)
		return -1;
	return pin_nodes_next(&placement->policy.nodes, -1);
}

size_t pin_placement_unit(const struct pin_placement *placement)
{
	if (placement->huge == PIN_HUGE_HUGETLB)
		return placement->hugetlb_page_size ?: pin_hugetlb_page_size();
	return placement->huge == PIN_HUGE_TRANSPARENT ? pin_huge_page_size() : pin_page_size();
}

bool pin_placement_has_its_pages(const struct pin_placement *placement, struct pin_error *error)
{
	const char *reason = NULL;

	if (placement->huge == PIN_HUGE_TRANSPARENT)
		reason = pin_why_no_huge_pages();
	else if (placement->huge == PIN_HUGE_HUGETLB)
		reason = pin_why_no_hugetlb(placement->hugetlb_page_size);
	return !reason || pin_refuse(error, PIN_CAUSE_PLACEMENT, "trait huge_pages: %s", reason);
}

static int hugetlb_flags(const struct pin_placement *placement)
{
	enum { SIZE_SHIFT = 26 }; /* MAP_HUGE_SHIFT, which older C libraries lack */

	return MAP_HUGETLB | (int)(pin_log2(placement->hugetlb_page_size | 1) << SIZE_SHIFT);
}

bool pin_placement_map(const struct pin_placement *placement, char **base, size_t *lead,
		       size_t size, size_t alignment, struct pin_error *error)
{
	bool is_hugetlb = placement->huge == PIN_HUGE_HUGETLB;
	/* The kernel aligns hugetlb pages to their size, and cuts them nowhere else. */
	size_t slack =
		pin_excess(alignment, is_hugetlb ? pin_placement_unit(placement) : pin_page_size());

	/* From Linux 6.7 it aligns others that fill huge pages too, which would leave a gap. */
	if (slack == 0 && !is_hugetlb && size % (2 * PIN_MIB) == 0)
		slack = pin_page_size();
	int code = pin_sys_map(base, is_hugetlb ? 0 : *lead, size, alignment, slack,
			       is_hugetlb ? hugetlb_flags(placement) : 0);

	if (code == 0 && is_hugetlb && *lead &&
	    pin_sys_occupy(*base - *lead, *lead, PROT_READ | PROT_WRITE))
		*lead = 0;
	if (code == 0 && placement->omits_fork &&
	    (code = pin_sys_advise(*base, size, MADV_DONTFORK))) {
		pin_sys_unmap(*base - *lead, *lead + size);
		return pin_refuse(error, PIN_CAUSE_PLACEMENT, "trait fork: madvise: %s",
				  pin_strerror(code));
	}
	if (code == 0)
		return true;
	return pin_refuse(error, PIN_CAUSE_BUDGET, "cannot map %s%s: %s; see %s", PIN_SIZE(size),
			  is_hugetlb ? " of hugetlb pages" : "", pin_strerror(code),
			  is_hugetlb ? "vm.nr_hugepages" : "`ulimit -v` and vm.max_map_count");
}

static bool refuse_placing(const char *call, int code, struct pin_error *error)
{
	return pin_refuse(error, PIN_CAUSE_PLACEMENT,
			  "cannot place memory on NUMA nodes: %s: %s (a container needs the "
			  "SYS_NICE capability)",
			  call, pin_strerror(code));
}

static bool bind_range(char *base, size_t size, const struct pin_policy *policy,
		       struct pin_error *error)
{
	int code = pin_sys_bind(base, size, policy);

	return code == 0 || pin_has_one_node() || refuse_placing("mbind", code, error);
}

/* Where a stripe begins.  Without a part size, each node has one. */
static size_t stripe_start(const struct pin_placement *placement, size_t size, size_t index)
{
	size_t count = (size_t)pin_nodes_count(&placement->policy.nodes);
	size_t unit = pin_placement_unit(placement);

	return pin_min(placement->part_size ? index * pin_round_up(placement->part_size, unit)
					    : (size / unit * index + count - 1) / count * unit,
		       size);
}

static bool prefer_node(char *base, size_t size, int node, struct pin_error *error)
{
	struct pin_policy policy = { .mode = MPOL_PREFERRED };

	pin_nodes_add(&policy.nodes, node);
	return bind_range(base, size, &policy, error);
}

/* Binding each stripe would take a mapping each, and the kernel allows only so many.  So the
 * whole range prefers one node after another, while that node's stripes are faulted in. */
static bool place_stripes(const struct pin_placement *placement, char *base, size_t size,
			  struct pin_error *error)
{
	const struct pin_nodes *nodes = &placement->policy.nodes;
	size_t count = (size_t)pin_nodes_count(nodes);
	int node = -1;

	for (size_t turn = 0; turn < count; turn++) {
		node = pin_nodes_next(nodes, node);
		if (!prefer_node(base, size, node, error))
			return false;
		for (size_t index = turn, start;
		     (start = stripe_start(placement, size, index)) < size; index += count)
			pin_prefault(base + start, stripe_start(placement, size, index + 1) - start,
				     pin_placement_unit(placement), true);
	}
	/* Any explicit policy keeps the kernel's NUMA balancing from moving them. */
	return bind_range(base, size, &placement->policy, error);
}

static void advise(const struct pin_placement *placement, char *base, size_t size, bool wants_huge)
{
	/* A huge page lies on one node, so it would coarsen what is spread over several. */
	bool is_spread = pin_nodes_count(&placement->policy.nodes) > 1;

	if (placement->huge == PIN_HUGE_OFF || (placement->huge == PIN_HUGE_AUTO && is_spread))
		pin_sys_advise(base, size, MADV_NOHUGEPAGE);
	else if (placement->huge == PIN_HUGE_TRANSPARENT ||
		 (placement->huge == PIN_HUGE_AUTO && wants_huge))
		pin_sys_advise(base, size, MADV_HUGEPAGE);
}

bool pin_placement_apply(const struct pin_placement *placement, char *base, size_t size,
			 bool wants_huge_pages, struct pin_error *error)
{
	advise(placement, base, size, wants_huge_pages);
	bool is_placed = placement->spread == PIN_SPREAD_STRIPES
				 ? place_stripes(placement, base, size, error)
				 : placement->spread == PIN_SPREAD_ENVIRONMENT ||
					   bind_range(base, size, &placement->policy, error);

	/* They may have been turned off since the allocator was made. */
	return is_placed && pin_placement_has_its_pages(placement, error);
}

bool pin_placement_prepare(const struct pin_placement *placement, char *base, size_t size,
			   struct pin_error *error)
{
	const struct pin_nodes *nodes = &placement->policy.nodes;
	int node = -1;

	if (placement->spread != PIN_SPREAD_STRIPES)
		return pin_placement_apply(placement, base, size, true, error);
	advise(placement, base, size, true);
	for (size_t index = 0, start; (start = stripe_start(placement, size, index)) < size;
	     index++) {
		node = pin_nodes_next(nodes, pin_nodes_next(nodes, node) < 0 ? -1 : node);
		if (!prefer_node(base + start, stripe_start(placement, size, index + 1) - start,
				 node, error))
			return false;
	}
	return true;
}

bool pin_accept_misplaced(bool is_pinned, const struct pin_error *error)
{
	if (pin_settings()->strict)
		return false;
	pin_downgrade(error, is_pinned ? "the memory is pinned, but not placed as asked"
				       : "the memory is not placed");
	return true;
}

/* A node that runs out spills the pages that are faulted last. */
bool pin_placement_verify(const struct pin_placement *placement, const char *base, size_t size,
			  struct pin_error *error)
{
	int wanted = pin_placement_node(placement);
	int found = wanted < 0 ? -1 : pin_sys_node_of(base + size - 1);

	return found < 0 || found == wanted ||
	       pin_refuse(error, PIN_CAUSE_PLACEMENT,
			  "pages meant for NUMA node %d landed on node %d (free some memory there)",
			  wanted, found);
}

bool pin_placement_adopt(const struct pin_placement *placement, struct pin_policy *saved,
			 struct pin_error *error)
{
	int code = pin_sys_get_policy(saved);

	if (code == 0)
		code = pin_sys_set_policy(&placement->policy);
	return code == 0 || refuse_placing("set_mempolicy", code, error);
}
