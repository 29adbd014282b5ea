/* pages.c - stand in for the kernel where a call would undo a pin, and note what else it does. */
#include "engine/pages.h"

#include "base/diag.h"
#include "base/file.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "engine/fork.h"
#include "engine/reclaim.h"
#include "heap/area.h"
#include "region/caller-pages.h"
#include "region/caller-range.h"
#include "region/memlock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Below this, to ask which pages are in memory costs more than it can save. */
#define WORTH_SPARING (128 * PIN_KIB)

struct zeroing {
	char *next;
	char *end;
};

/* A line is "start-end rwxp ...". */
static void zero_by_mappings(void *arg)
{
	struct zeroing *zeroing = arg;

	pin_for_each_line(line, "/proc/self/maps") {
		char *rest;
		uintptr_t next = (uintptr_t)zeroing->next;
		uintptr_t low = strtoull(line.text, &rest, 16);
		size_t size = pin_excess(
			pin_min(strtoull(rest + 1, &rest, 16), (uintptr_t)zeroing->end), next);
		bool is_shut = rest[2] != 'w';

		if (size == 0)
			continue;
		if (low > next ||
		    (is_shut && pin_sys_protect(zeroing->next, size, PROT_READ | PROT_WRITE) != 0))
			return;
		memset(zeroing->next, 0, size);
		if (is_shut)
			pin_sys_protect(zeroing->next, size,
					(rest[1] == 'r' ? PROT_READ : 0) |
						(rest[3] == 'x' ? PROT_EXEC : 0));
		zeroing->next += size;
	}
}

/* The kernel would discard pages that the program has protected too. */
static int zero_in_place(char *start, size_t size)
{
	struct zeroing zeroing = { start, start + size };

	if (pin_marked_run(start, size, PIN_ALTERED_PROTECTION, false) == size &&
	    pin_pages_are_writable(start, size)) {
		memset(start, 0, size);
		return 0;
	}
	pin_with_descriptors(zero_by_mappings, &zeroing);
	return zeroing.next == zeroing.end ? 0 : EAGAIN;
}

static bool takes_pages_away(int advice)
{
	return advice == MADV_DONTNEED || advice == PIN_MADV_DONTNEED_LOCKED ||
	       advice == MADV_FREE || advice == MADV_COLD || advice == MADV_PAGEOUT ||
	       advice == PIN_MADV_GUARD_INSTALL;
}

static int advise(const struct pin_area *area, char *start, size_t size, int advice)
{
	pin_mark_pages(start, size, pin_alteration_by(advice));
	if (!takes_pages_away(advice))
		return pin_sys_advise(start, size, advice);
	int code = pin_load(&area->region.state) == PIN_STATE_PAGEABLE
			   ? pin_discard_unless_pinned(start, size, advice)
			   : EBUSY;

	if (code != EBUSY)
		return code;
	if (advice == PIN_MADV_GUARD_INSTALL) /* as from a kernel that has no guards */
		return EINVAL;
	/* The kernel stops at the first page that the program has locked. */
	size_t open = advice == PIN_MADV_DONTNEED_LOCKED
			      ? size
			      : pin_marked_run(start, size, PIN_ALTERED_LOCK, false);

	code = open > 0 && (advice == MADV_DONTNEED || advice == PIN_MADV_DONTNEED_LOCKED)
		       ? zero_in_place(start, open)
		       : 0;
	return open < size ? EINVAL : code;
}

static int unlock(char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	pin_unmark_pages(start, size, PIN_ALTERED_LOCK);
	pin_for_each_region_in(region, start, size)
		if (region->is_locked)
			return 0;
	return pin_sys_unlock(start, size);
}

/* Otherwise unlock_area() could find the pages unmarked, and unlock them only after the program's
 * mlock has returned. */
static void mark_locked(char *start, size_t size) PIN_REQUIRES(pin_regions_lock)
{
	pin_mark_pages(start, size, PIN_ALTERED_LOCK);
}

/* Narrows `size` to the area at `start`.  Returns -1 if there is none. */
static int call_in_area(enum pin_page_call call, char *start, size_t *size, int arg)
{
	const struct pin_area *area = pin_packed_record(pin_map_area(start));
	size_t run = 0;

	if (!area)
		return -1;
	do
		run += pin_page_size();
	while (run < *size && pin_packed_record(pin_map_area(start + run)) == area);
	*size = run;
	if (call == PIN_PAGES_ADVISE)
		return advise(area, start, run, arg);
	if (call == PIN_PAGES_UNLOCK)
		return unlock(start, run);
	if (call == PIN_PAGES_ALTER) {
		pin_mark_pages(start, run, (uint32_t)arg);
		return 0;
	}
	PIN_GUARD(&pin_regions_lock);
	mark_locked(start, run);
	return 0;
}

int pin_pages_call(enum pin_page_call call, char *start, size_t size, int arg)
{
	int code = 0;
	PIN_KEEP_ERRNO;

	pin_enter();
	/* So that our own madvise passes the wrapper. */
	uint32_t ranks = pin_enter_rank(PIN_RANK_ALLOCATORS);

	for (size_t piece; size > 0 && code == 0; start += piece, size -= piece) {
		piece = size;
		code = call_in_area(call, start, &piece, arg);
		if (code < 0 && call == PIN_PAGES_ADVISE)
			code = pin_sys_advise(start, size, arg);
		else if (code < 0)
			code = call == PIN_PAGES_UNLOCK ? pin_sys_unlock(start, size) : 0;
	}
	pin_ranks_held = ranks;
	return code;
}

/* What the program has locked or registered itself stays. */
static bool unlock_area(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	struct pin_region *region = &area->region;
	PIN_GUARD(&pin_regions_lock);

	if (pin_is_all_locked || !region->is_locked || region->queue ||
	    pin_caller_ranges_overlap(region->base, region->size))
		return false;
	for (size_t done = 0, run; done < region->ready; done += run) {
		done += pin_marked_run(region->base + done, region->ready - done, PIN_ALTERED_LOCK,
				       true);
		run = pin_marked_run(region->base + done, region->ready - done, PIN_ALTERED_LOCK,
				     false);
		if (run > 0)
			pin_sys_unlock(region->base + done, run);
	}
	region->is_locked = false;
	pin_region_update(region);
	return true;
}

static bool unlock_some_area(struct pin_pool *pool)
{
	PIN_GUARD(pin_pool_lock(pool));
	pin_list_for_each(struct pin_area, area, &pool->areas, link)
		if (unlock_area(area))
			return true;
	return false;
}

bool pin_pages_yield(size_t size)
{
	struct pin_pool *pool = pin_pool_at(PIN_POOL_MALLOC);
	struct pin_error error;
	PIN_KEEP_ERRNO;

	pin_enter();
	if (!pool || size > pin_memlock_limit() || pin_memlock_may_fit(size, &error))
		return false;
	if (pin_reclaim(false, false) > 0)
		return true;
	if (pin_settings()->strict || !unlock_some_area(pool))
		return false;
	pin_downgrade(
		&error,
		"part of the heap is now pageable, so that the program's own mlock can succeed");
	return true;
}

int pin_pages_lock_all(int flags)
{
	pin_enter();
	pin_reclaim(false, false);
	pin_for_each_pool(pool)
		pin_pool_seal(pool);
	PIN_GUARD(&pin_regions_lock);
	int result = (int)syscall(SYS_mlockall, flags);

	if (result == 0)
		pin_is_all_locked = true;
	return result;
}

void pin_pages_lock_again(void)
{
	PIN_KEEP_ERRNO;

	pin_enter();
	pin_forget_program_locks();
	PIN_GUARD(&pin_regions_lock);
	pin_for_each_region(region) {
		if (region->phase == PIN_BUILDING)
			region->may_be_unlocked = true;
		else if (region->phase == PIN_LIVE)
			pin_region_lock_again(region);
	}
}

/* Pages that are all in memory are quicker to clear than to fault in again. */
static PIN_NOINLINE bool discard_inside(char *block, size_t size)
{
	const struct pin_area *area = pin_packed_record(pin_map_area(block));
	size_t unit = pin_placement_unit(area->region.placement);
	char *first = pin_align_up(block, unit);
	char *end = pin_align_down(block + size, unit);
	PIN_KEEP_ERRNO;

	if (end <= first || pin_load(&area->region.state) != PIN_STATE_PAGEABLE)
		return false;
	struct pin_pages pages = pin_pages_under(first, (size_t)(end - first));

	if (pin_pages_absent(&pages) == 0 ||
	    pin_discard_unless_pinned(first, pin_pages_bytes(&pages), MADV_DONTNEED) != 0)
		return false;
	memset(block, 0, (size_t)(first - block));
	memset(end, 0, (size_t)(block + size - end));
	return true;
}

void *pin_pages_zero(void *block, size_t size)
{
	return size >= WORTH_SPARING && discard_inside(block, size) ? block
								    : memset(block, 0, size);
}
