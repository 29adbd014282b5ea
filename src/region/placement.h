/* placement.h - what kind of memory a region is, and where its pages go. */
#ifndef PIN_PLACEMENT_H
#define PIN_PLACEMENT_H

#include "base/kernel.h"
#include "region/kind.h"

#include <pinalloc.h>

enum pin_huge { PIN_HUGE_AUTO, PIN_HUGE_OFF, PIN_HUGE_TRANSPARENT, PIN_HUGE_HUGETLB };

enum pin_spread {
	PIN_SPREAD_ENVIRONMENT, /* the thread's own policy decides */
	PIN_SPREAD_POLICY,      /* `policy` does */
	PIN_SPREAD_STRIPES      /* parts go round the nodes of `policy`, from the region's start */
};

/* Apart from the kind, all zeroes is plain memory. */
struct pin_placement {
	struct pin_kind *kind;
	pin_method_t method; /* PIN_METHOD_NONE leaves it to the settings and the provider */
	enum pin_huge huge;
	size_t hugetlb_page_size; /* 0 for the kernel's default */
	enum pin_spread spread;
	struct pin_policy policy;
	bool omits_fork;
	bool needs_no_fork_copy; /* so a driver's own allocation, which a fork does not copy, is
				    best */
	size_t part_size;        /* of a stripe; 0 gives each node one */

	/* The device that asked for the memory, if its target's serial is not 0. */
	struct pin_device_ref {
		uint64_t serial;
		int slot;
		int ordinal;
		bool is_required;
	} device;

	/* For each slot, the context of the thread that asked, if another thread may register. */
	uint64_t contexts[PIN_MAX_PLUGINS];
};

bool pin_placement_equals(const struct pin_placement *a, const struct pin_placement *b);

/* Whether a driver's own allocation cannot be what it asks for, and whether either method will do.
 */
bool pin_placement_needs_own_pages(const struct pin_placement *placement);
bool pin_placement_leaves_method_open(const struct pin_placement *placement);

/* The one node that it names, or -1. */
int pin_placement_node(const struct pin_placement *placement);

/* What the size of a region is a multiple of. */
size_t pin_placement_unit(const struct pin_placement *placement);

/* Whether the kernel can give this process the huge pages that it names, if any. */
bool pin_placement_has_its_pages(const struct pin_placement *placement, struct pin_error *error);

/* Maps private pages for it, and touches none.  `*lead` ordinary bytes come before them, or
 * it is set to 0. */
bool pin_placement_map(const struct pin_placement *placement, char **base, size_t *lead,
		       size_t size, size_t alignment, struct pin_error *error);

/* Binds and advises fresh pages, and faults them in if that is the only way to place them.
 * A failure leaves them usable, but not as asked for. */
bool pin_placement_apply(const struct pin_placement *placement, char *base, size_t size,
			 bool wants_huge_pages, struct pin_error *error);

/* The same for pages that may have data, or be in use: it touches none.  Each stripe becomes a
 * mapping, so there must be few. */
bool pin_placement_prepare(const struct pin_placement *placement, char *base, size_t size,
			   struct pin_error *error);

/* Memory in the wrong place still serves, as a downgrade, unless the user is strict. */
bool pin_accept_misplaced(bool is_pinned, const struct pin_error *error);

/* Whether pages that are in memory lie on the node that it names, as far as a sample shows. */
bool pin_placement_verify(const struct pin_placement *placement, const char *base, size_t size,
			  struct pin_error *error);

/* A driver's own allocation can only be placed through the thread's policy.  If this
 * succeeds, pass `saved` to pin_sys_set_policy() afterwards. */
bool pin_placement_adopt(const struct pin_placement *placement, struct pin_policy *saved,
			 struct pin_error *error);

#endif
