/* fill.c - place a segment's pages and bring them into memory, as far as there is room. */
#include "base/pagesize.h"
#include "base/text.h"
#include "engine/hold.h"
#include "engine/reclaim.h"
#include "heap/client.h"
#include "region/budget.h"
#include "region/caller-pages.h"
#include "region/memlock.h"
#include "region/prefault.h"
#include "region/registration.h"
#include "region/room.h"
#include "segment/segment.h"

/* A step gives each of the threads that fault pages in enough to do, also with pages of 1 GiB. */
#define STEP (256 * PIN_MIB)
enum { LEAST_PAGES_IN_STEP = 8 };

/* Each stripe is a mapping, of which a process may have about 65,000. */
enum { MOST_STRIPES = 8192 };

static bool is_hugetlb(const struct pin_segment *segment)
{
	return segment->placement.huge == PIN_HUGE_HUGETLB;
}

static bool fits_now(const struct pin_segment *segment, size_t absent, struct pin_error *error)
{
	struct pin_target provider = pin_copy_of_provider();
	bool needs_mlock =
		!is_hugetlb(segment) && !(provider.serial && pin_target_registers(&provider));
	/* A piece waits for held blocks and has the client yield, and either may free any amount.
	 */
	size_t returning = pin_held_bytes() > 0 || pin_client() ? SIZE_MAX : 0;

	return pin_budget_fits_now(&pin_callers_kind, segment->mapped, returning, error) &&
	       (!needs_mlock || pin_memlock_may_fit(segment->mapped, error)) &&
	       (absent == 0 || is_hugetlb(segment) ||
		pin_room_could_fit(&segment->placement, absent, error));
}

bool pin_segment_fits(const struct pin_segment *segment, size_t absent, struct pin_error *error)
{
	size_t stripe = segment->placement.part_size;

	if (stripe && segment->mapped / stripe > MOST_STRIPES)
		return pin_fail(error, EINVAL,
				"trait part_size: a segment can have at most %d stripes",
				MOST_STRIPES);
	if (!segment->is_to_pin)
		return true;
	if (!pin_budget_could_fit(&pin_callers_kind, segment->mapped, error))
		return false;
	if (fits_now(segment, absent, error))
		return true;
	pin_reclaim(false, true);
	return fits_now(segment, absent, error);
}

/* The file's cached pages count as free memory, unless another process has locked them; and we
 * cannot tell which.  So they need room only if the kernel has had to drop some. */
bool pin_segment_file_fits(const struct pin_segment *segment, struct pin_error *error)
{
	struct pin_pages pages = pin_pages_under(segment->base, segment->mapped);

	return !segment->is_to_pin ||
	       pin_room_could_fit(&segment->placement, segment->mapped, error) ||
	       pin_segment_fits(segment, pin_pages_maybe_absent(&pages), error);
}

bool pin_segment_file_stays(const struct pin_segment *segment, size_t end, struct pin_error *error)
{
	struct pin_pages pages = pin_pages_under(segment->base, end);

	return pin_room_could_fit(&segment->placement, end - pin_load(&segment->pinned), error) ||
	       pin_pages_without_entry(&pages) == 0;
}

bool pin_segment_place(const struct pin_segment *segment, struct pin_error *error)
{
	return pin_placement_prepare(&segment->placement, segment->base, segment->mapped, error) ||
	       pin_accept_misplaced(segment->is_to_pin, error);
}

/* Other processes may be bringing in these very pages, and each has then claimed room for them.  So
 * a refusal stands only if none has come in meanwhile. */
static bool claim_room(const struct pin_segment *segment, const struct pin_pages *pages,
		       struct pin_claim *claim, struct pin_error *error)
{
	size_t absent = segment->backing == PIN_DISK_FILE ? 0 : pin_pages_maybe_absent(pages);
	bool has_reclaimed = false;

	while (!pin_room_claim(claim, &segment->placement, absent, error)) {
		size_t refused = absent;

		absent = pin_pages_maybe_absent(pages);
		if (absent < refused)
			continue;
		if (has_reclaimed)
			return false;
		pin_reclaim(false, true);
		has_reclaimed = true;
	}
	return true;
}

static bool explain_missing_pages(const struct pin_segment *segment, struct pin_error *error)
{
	if (is_hugetlb(segment))
		return pin_refuse(error, PIN_CAUSE_BUDGET,
				  "the nodes asked for have too few hugetlb pages; see their "
				  "nr_hugepages and the cgroup's hugetlb limit");
	if (segment->backing == PIN_PRIVATE_PAGES)
		return pin_refuse(error, PIN_CAUSE_BUDGET, "the kernel could not supply its pages");
	if (segment->backing == PIN_MEMORY_FILE)
		return pin_fail(error, ENOSPC,
				"its file system is full, or the file has been cut short");
	return pin_fail(error, EIO, "the file cannot be read, or has been cut short");
}

/* The kernel places the pages of a disk's file by the policy of the thread, not of the mapping. */
static bool fault_in(const struct pin_segment *segment, char *start, size_t size)
{
	const struct pin_placement *placement = &segment->placement;
	struct pin_policy saved;
	bool has_adopted = segment->backing == PIN_DISK_FILE &&
			   placement->spread != PIN_SPREAD_ENVIRONMENT &&
			   pin_placement_adopt(placement, &saved, &(struct pin_error){ 0 });
	bool is_in = pin_prefault(start, size, pin_placement_unit(placement),
				  segment->backing == PIN_PRIVATE_PAGES);

	if (has_adopted)
		pin_sys_set_policy(&saved);
	return is_in;
}

bool pin_segment_fill_some(struct pin_segment *segment, size_t end, struct pin_error *error)
{
	size_t unit = pin_placement_unit(&segment->placement);
	size_t left = pin_min(pin_round_up(end, unit), segment->mapped) - segment->filled;
	size_t size = pin_min(left, pin_max(STEP, LEAST_PAGES_IN_STEP * unit));
	char *start = segment->base + segment->filled;
	struct pin_pages pages = pin_pages_under(start, size);
	struct pin_claim claim;

	pin_assert(segment->filled < end && end <= segment->mapped);
	if (!claim_room(segment, &pages, &claim, error))
		return false;
	bool is_in = fault_in(segment, start, size);

	pin_room_release(&claim);
	if (!is_in)
		return explain_missing_pages(segment, error);
	segment->filled += size;
	return pin_placement_verify(&segment->placement, start, size, error) ||
	       pin_accept_misplaced(segment->is_to_pin, error);
}
