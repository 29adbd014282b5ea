/* segment.c - the exported functions of segments: from traits to a mapping, and back. */
#include "segment/segment.h"

#include "api/fail.h"
#include "api/sources.h"
#include "base/diag.h"
#include "base/meta.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/wait.h"
#include "engine/fork.h"
#include "engine/hold.h"
#include "engine/reclaim.h"
#include "engine/targets.h"
#include "region/obtain.h"
#include "target/call.h"

#include <stdio.h>
#include <unistd.h>

/* A driver takes some tens of milliseconds for this much, and other threads' calls may wait for it.
 * The records of such a piece are a hundred-thousandth of it. */
#define USUAL_PIECE (256 * PIN_MIB)

static bool is_inherited(const struct pin_segment *segment)
{
	return segment->process != getpid();
}

/* A segment lies where a block of its size would. */
static bool choose_placement(struct pin_segment *segment, const struct pin_traits *traits,
			     struct pin_error *error)
{
	struct pin_sources sources;

	if (!pin_sources_find(&sources, traits, error))
		return false;
	segment->placement = pin_sources_pick(&sources, segment->size ?: SIZE_MAX)->placement;
	pin_sources_drop(&sources);
	return true;
}

static void note_contexts(struct pin_placement *placement)
{
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		const struct pin_target *target = pin_target_get(slot);

		if (!target)
			continue;
		placement->contexts[slot] = pin_call_current_context(target);
		pin_target_put(target, PIN_USE_CALL);
	}
}

static bool map_private(struct pin_segment *segment, struct pin_error *error)
{
	size_t unit = pin_placement_unit(&segment->placement);
	size_t lead = 0;
	char *base;

	if (segment->is_read_only)
		return pin_fail(error, EINVAL, "trait read_only needs a path");
	if (segment->size == 0)
		return pin_fail(error, EINVAL, "it has neither a size nor a path");
	segment->mapped = pin_round_up(segment->size, unit);
	if (!pin_segment_fits(segment, segment->mapped, error) ||
	    !pin_placement_map(&segment->placement, &base, &lead, segment->mapped,
			       pin_max(unit, pin_alignment_for(segment->mapped)), error))
		return false;
	segment->base = base;
	return pin_segment_place(segment, error);
}

static bool fill_if_unsafe(struct pin_segment *segment, struct pin_error *error)
{
	const struct pin_placement *placement = &segment->placement;

	/* mmap has reserved hugetlb pages, but not on any one node. */
	segment->may_lack_pages |=
		placement->huge == PIN_HUGE_HUGETLB && pin_policy_is_strict(&placement->policy);
	while (segment->may_lack_pages && segment->filled < segment->mapped)
		if (!pin_segment_fill_some(segment, segment->mapped, error))
			return false;
	return true;
}

static bool add_outline(struct pin_segment *segment, struct pin_error *error)
{
	struct pin_outline_order order = { .start = segment->base,
					   .size = segment->size,
					   .mapped = segment->mapped,
					   .is_to_pin = segment->is_to_pin,
					   .omits_fork = segment->placement.omits_fork };

	return (segment->outline = pin_outline_add(&order, error)) != NULL;
}

static bool build(struct pin_segment *segment, const char *path, const struct pin_traits *traits,
		  struct pin_error *error)
{
	if (segment->size >= PIN_LARGEST)
		return pin_fail(error, ENOMEM, "the size %zu overflows the address space",
				segment->size);
	segment->process = getpid();
	segment->unit = pin_min(traits->unit, PIN_LARGEST);
	segment->largest_piece = USUAL_PIECE;
	segment->is_read_only = traits->read_only == PIN_ATV_TRUE;
	segment->is_to_pin = traits->pinned != PIN_ATV_FALSE;
	if (segment->is_to_pin)
		pin_start_or_die(false);
	if (!choose_placement(segment, traits, error) ||
	    !(path ? pin_segment_map_file(segment, path, error) : map_private(segment, error)) ||
	    !fill_if_unsafe(segment, error) || !add_outline(segment, error))
		return false;
	if (traits->background != PIN_ATV_TRUE)
		return !segment->is_to_pin || pin_segment_reach(segment, segment->size, error);
	note_contexts(&segment->placement);
	pin_segment_start_thread(segment);
	return true;
}

static void dismantle(struct pin_segment *segment)
{
	if (segment->outline)
		pin_outline_remove(segment->outline);
	else if (segment->base)
		pin_sys_unmap(segment->base, segment->mapped);
	pin_meta_free(segment, sizeof(*segment));
}

pin_segment_t *pin_segment_open(const char *path, size_t size, int ntraits,
				const pin_trait_t list[])
{
	struct pin_traits traits;
	struct pin_error error;
	PIN_UNCANCELLABLE;

	pin_settings();
	pin_enter();
	if (!pin_traits_read(&traits, PIN_FOR_SEGMENT, ntraits, list, &error))
		return pin_report_null(&error);
	struct pin_segment *segment = pin_meta_alloc(sizeof(*segment));

	if (!segment) {
		pin_refuse_metadata(&error);
		return pin_report_null(&error);
	}
	segment->size = size;
	snprintf(segment->name, sizeof(segment->name), "%s%s",
		 path ? "the segment " : "a private segment", path ?: "");
	if (build(segment, path, &traits, &error))
		return segment;
	pin_explain(&error, "cannot open %s: ", segment->name);
	dismantle(segment);
	return pin_report_null(&error);
}

void *pin_segment_base(const pin_segment_t *segment)
{
	return segment->base;
}

size_t pin_segment_size(const pin_segment_t *segment)
{
	return segment->size;
}

size_t pin_segment_pinned(const pin_segment_t *segment)
{
	return is_inherited(segment) ? 0
				     : atomic_load_explicit(&segment->pinned, memory_order_acquire);
}

int pin_segment_wait(pin_segment_t *segment, size_t bytes)
{
	struct pin_error error;
	PIN_UNCANCELLABLE;

	if (bytes == 0)
		return 0;
	if (is_inherited(segment))
		pin_fail(&error, ENOTSUP, "a forked child inherits it pageable");
	else if (!segment->is_to_pin)
		pin_fail(&error, ENOTSUP, "it was opened with the trait pinned false");
	else if (pin_segment_reach(segment, pin_min(bytes, segment->size), &error))
		return 0;
	pin_explain(&error, "cannot pin %s past %zu bytes: ", segment->name,
		    pin_segment_pinned(segment));
	return pin_report(&error);
}

void pin_segment_close(pin_segment_t *segment)
{
	struct pin_error error;
	PIN_KEEP_ERRNO;
	PIN_UNCANCELLABLE;

	if (!segment)
		return;
	pin_enter();
	if (!is_inherited(segment))
		pin_segment_stop_thread(segment);
	pin_recover();
	/* The poll has warned of a hold that failed. */
	if (pin_holds_wait_in(segment->base, segment->size, &error))
		dismantle(segment);
	else if (error.code == EDEADLK)
		pin_warn("cannot close %s: %s", segment->name, error.text);
}
