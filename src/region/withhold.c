/* withhold.c - choose the pages that a forked child must not share, and have them copied for it. */
#include "region/withhold.h"

#include "base/file.h"
#include "base/meta.h"
#include "base/pagesize.h"
#include "base/stand-in.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* The frames of fork and of what it calls lie within this distance of the handler's. */
#define FRAMES_REACH (2 * PIN_KIB)

/* What one mapping has of one region.  Regions can share pages, which are then copied twice. */
struct piece {
	struct pin_stand_in pages;
	struct piece *next;
	struct pin_region *region;
	bool stays_withheld;
};

static bool is_any_withheld PIN_UNDER_REGIONS;

static struct {
	struct piece *pieces;
	struct pin_stand_in *stand_ins;
	bool is_incomplete;
} this_fork PIN_UNDER_REGIONS;

static bool does_fork_move_pins(void)
{
	return !pin_sys_fork_keeps_pins() || pin_targets_offering(PIN_OFFER_NEEDS_FORK_GUARD);
}

void pin_withhold_if_needed(struct pin_region *region)
{
	if (!region->is_mapped || region->placement->omits_fork || !does_fork_move_pins())
		return;
	region->is_withheld = is_any_withheld = true;
	pin_sys_advise(region->base, region->size, MADV_DONTFORK);
}

/* A region that is discarded, or is in its maker's hands, has no block that a child could use.
 * And it may be unmapped while we copy. */
static bool is_at_risk(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	if (region->phase == PIN_DISCARDED || (region->phase == PIN_BUILDING && !region->queue))
		return false;
	return !region->is_lost && !region->placement->omits_fork &&
	       (region->is_withheld || region->recorded_by || region->is_in_call);
}

static bool is_any_at_risk(void) PIN_REQUIRES(pin_regions_lock)
{
	if (!is_any_withheld && (!pin_active_targets() || !does_fork_move_pins()))
		return false;
	pin_for_each_region(region)
		if (is_at_risk(region))
			return true;
	return false;
}

struct range {
	uintptr_t start;
	uintptr_t end;
};

static struct range common_part(struct range one, struct range other)
{
	return (struct range){ pin_max(one.start, other.start), pin_min(one.end, other.end) };
}

struct mapping {
	struct range range;
	size_t page_size;
	int protection;
	bool is_shared;
	bool is_left_out; /* it has MADV_DONTFORK */
	bool is_wiped;
};

/* A child may not use a driver's own allocation, so that is not copied. */
static void add_piece(struct pin_region *region, const struct mapping *mapping, struct range range,
		      bool has_frames) PIN_REQUIRES(pin_regions_lock)
{
	if (range.start >= range.end)
		return;
	struct piece *piece = pin_meta_alloc(sizeof(*piece));

	this_fork.is_incomplete |= !piece;
	if (!piece)
		return;
	*piece = (struct piece){ .pages = { .next = this_fork.stand_ins,
					    .start = (char *)range.start,
					    .size = range.end - range.start,
					    .protection = mapping->protection,
					    .is_wiped = mapping->is_wiped,
					    .has_frames = has_frames },
				 .next = this_fork.pieces,
				 .region = region,
				 .stays_withheld = region->is_withheld };
	this_fork.pieces = piece;
	if (region->method != PIN_METHOD_DRIVER)
		this_fork.stand_ins = &piece->pages;
}

/* Other people's pages need nothing if the fork leaves them alone, or the parent cannot write. */
static bool needs_piece(const struct pin_region *region, const struct mapping *mapping)
	PIN_REQUIRES(pin_regions_lock)
{
	bool could_move =
		!mapping->is_left_out && !mapping->is_wiped && mapping->protection & PROT_WRITE;

	return is_at_risk(region) && !mapping->is_shared && (region->is_withheld || could_move);
}

static void add_pieces(const struct mapping *mapping, struct range frames)
	PIN_REQUIRES(pin_regions_lock)
{
	struct pin_region *with_frames = NULL;

	pin_for_each_region_in(region, (void *)mapping->range.start,
			       mapping->range.end - mapping->range.start) {
		if (!needs_piece(region, mapping))
			continue;
		struct range pages = common_part(
			mapping->range,
			(struct range){ pin_round_down(region->span.start, mapping->page_size),
					pin_round_up(region->span.end, mapping->page_size) });

		add_piece(region, mapping, common_part(pages, (struct range){ 0, frames.start }),
			  false);
		add_piece(region, mapping,
			  common_part(pages, (struct range){ frames.end, UINTPTR_MAX }), false);
		if (pages.start < frames.end && frames.start < pages.end)
			with_frames = region;
	}
	if (with_frames)
		add_piece(with_frames, mapping, common_part(mapping->range, frames), true);
}

/* "start-end rwxp ..." */
static struct mapping read_heading(const char *text)
{
	struct mapping mapping = { .page_size = pin_page_size() };
	char *rest;

	mapping.range.start = strtoull(text, &rest, 16);
	mapping.range.end = strtoull(rest + 1, &rest, 16);
	mapping.protection = (rest[1] == 'r' ? PROT_READ : 0) | (rest[2] == 'w' ? PROT_WRITE : 0) |
			     (rest[3] == 'x' ? PROT_EXEC : 0);
	mapping.is_shared = rest[4] == 's';
	return mapping;
}

/* Each mapping has a heading, then lines "Name: value", and its flags last. */
static bool read_mappings_from(const char *path, const void *frame) PIN_REQUIRES(pin_regions_lock)
{
	struct range frames = { pin_round_down((uintptr_t)frame - FRAMES_REACH, pin_page_size()),
				pin_round_up((uintptr_t)frame + FRAMES_REACH, pin_page_size()) };
	struct mapping mapping = { 0 };

	pin_for_each_line(line, path) {
		struct pin_slice value = pin_slice_of(line.text);

		if (line.text[strspn(line.text, "0123456789abcdef")] == '-') {
			mapping = read_heading(line.text);
		} else if (pin_slice_drop_prefix(&value, "KernelPageSize:")) {
			mapping.page_size =
				pin_max(strtoull(value.start, NULL, 10) * PIN_KIB, pin_page_size());
		} else if (pin_slice_drop_prefix(&value, "VmFlags:")) {
			mapping.is_left_out = strstr(line.text, " dc");
			mapping.is_wiped = strstr(line.text, " wf");
			add_pieces(&mapping, frames);
		}
	}
	return mapping.range.end != 0;
}

/* The first file is empty once the main thread has exited, and the second came with Linux 3.17. */
static void read_mappings(void *frame)
{
	pin_vouch_for(&pin_regions_lock);
	if (!read_mappings_from("/proc/self/smaps", frame) &&
	    !read_mappings_from("/proc/thread-self/smaps", frame))
		this_fork.is_incomplete = true;
}

/* Our own pages get the advice again, as the program or a library may have taken it back. */
void pin_withhold_before_fork(void *frame)
{
	pin_vouch_for(&pin_regions_lock);
	if (!is_any_at_risk())
		return;
	this_fork.is_incomplete |= !pin_with_descriptors(read_mappings, frame);
	for (struct piece *piece = this_fork.pieces; piece; piece = piece->next)
		this_fork.is_incomplete |=
			pin_sys_advise(piece->pages.start, piece->pages.size, MADV_DONTFORK) != 0;
	if (this_fork.stand_ins && !pin_stand_ins_prepare(this_fork.stand_ins)) {
		this_fork.stand_ins = NULL;
		this_fork.is_incomplete = true;
	}
	for (const struct pin_stand_in *pages = this_fork.stand_ins; pages; pages = pages->next)
		this_fork.is_incomplete |= !pages->copy;
}

static void forget_this_fork(void) PIN_REQUIRES(pin_regions_lock)
{
	for (struct piece *piece; (piece = this_fork.pieces);) {
		this_fork.pieces = piece->next;
		pin_meta_free(piece, sizeof(*piece));
	}
	this_fork.stand_ins = NULL;
	this_fork.is_incomplete = false;
}

bool pin_withhold_end_in_parent(void)
{
	pin_vouch_for(&pin_regions_lock);
	bool is_complete = !this_fork.is_incomplete;

	if (this_fork.stand_ins)
		pin_stand_ins_discard();
	for (const struct piece *piece = this_fork.pieces; piece; piece = piece->next)
		if (!piece->stays_withheld)
			pin_sys_advise(piece->pages.start, piece->pages.size, MADV_DOFORK);
	forget_this_fork();
	return is_complete;
}

/* A region that still counts as withheld is one that the child lacks. */
void pin_withhold_end_in_child(void)
{
	pin_vouch_for(&pin_regions_lock);
	if (this_fork.stand_ins)
		pin_stand_ins_install();
	for (const struct piece *piece = this_fork.pieces; piece; piece = piece->next)
		piece->region->is_withheld = false;
	for (const struct piece *piece = this_fork.pieces; piece; piece = piece->next)
		piece->region->is_withheld |= piece->stays_withheld && !piece->pages.copy;
	forget_this_fork();
}
