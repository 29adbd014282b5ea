/* pages.c - stand in for the kernel where a call would undo a pin, and note what else it does. */
#include "engine/pages.h"

#include "base/diag.h"
#include "base/file.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "engine/fork.h"
#include "engine/reclaim.h"
#include "region/caller-pages.h"
#include "region/caller-range.h"
#include "region/memlock.h"

#include <stdlib.h>
#include <string.h>

/* Below this, to ask which pages are in memory costs more than it can save. */
#define WORTH_SPARING (128 * PIN_KIB)

/* The next mapping from `start` on that cannot be written.  A line is "start-end rwxp ...". */
static size_t find_protected(char **start, const char *end, int *protection)
{
	pin_for_each_line(line, "/proc/self/maps") {
		char *rest;
		uintptr_t low = pin_max(strtoull(line.text, &rest, 16), (uintptr_t)*start);
		uintptr_t high = pin_min(strtoull(rest + 1, &rest, 16), (uintptr_t)end);

		if (low < high && rest[2] != 'w') {
			*start += low - (uintptr_t)*start;
			*protection =
				(rest[1] == 'r' ? PROT_READ : 0) | (rest[3] == 'x' ? PROT_EXEC : 0);
			return high - low;
		}
	}
	return 0;
}

/* The kernel would discard pages that the program has protected too. */
static int zero_in_place(char *start, const char *end)
{
	while (!pin_pages_are_writable(start, (size_t)(end - start))) {
		char *shut = start;
		int protection;
		size_t size = find_protected(&shut, end, &protection);

		if (size == 0 || pin_sys_protect(shut, size, PROT_READ | PROT_WRITE) != 0)
			return EAGAIN;
		memset(start, 0, (size_t)(shut - start) + size);
		pin_sys_protect(shut, size, protection);
		start = shut + size;
		if (start == end)
			return 0;
	}
	memset(start, 0, (size_t)(end - start));
	return 0;
}

static bool takes_pages_away(int advice)
{
	return advice == MADV_DONTNEED || advice == PIN_MADV_DONTNEED_LOCKED ||
	       advice == MADV_FREE || advice == MADV_COLD || advice == MADV_PAGEOUT ||
	       advice == PIN_MADV_GUARD_INSTALL;
}

static int advise(char *start, size_t size, int advice)
{
	if (!takes_pages_away(advice))
		return pin_sys_advise(start, size, advice);
	int code = pin_discard_unless_pinned(start, size, advice);

	if (code != EBUSY)
		return code;
	if (advice == PIN_MADV_GUARD_INSTALL) /* as from a kernel that has no guards */
		return EINVAL;
	/* The kernel stops at the first page that the program has locked. */
	size_t open = advice == PIN_MADV_DONTNEED_LOCKED ? size
							 : pin_program_lock_run(start, size, false);

	code = open > 0 && (advice == MADV_DONTNEED || advice == PIN_MADV_DONTNEED_LOCKED)
		       ? zero_in_place(start, start + open)
		       : 0;
	return open < size ? EINVAL : code;
}

static int unlock(char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	pin_mark_program_lock(start, size, false);
	pin_for_each_region_in(region, start, size)
		if (region->is_locked)
			return 0;
	return pin_sys_unlock(start, size);
}

/* Narrows `size` to the area at `start`.  Returns -1 if there is none. */
static int call_in_area(enum pin_page_call call, char *start, size_t *size, int arg)
{
	uint64_t word = pin_map_area(start);
	struct pin_area *area = pin_packed_record(word);

	if (!area)
		return -1;
	PIN_GUARD(&pin_pool_at(pin_packed_pool(word))->lock);
	if ((pin_map_area(start) ^ word) > PIN_AREA_LOCKED_BY_PROGRAM)
		return -1;
	*size = pin_min(*size, (size_t)(area->region.base + area->region.ready - start));
	uint16_t alteration = call == PIN_PAGES_ADVISE ? pin_alteration_by(arg)
			      : call == PIN_PAGES_LOCK ? PIN_ALTERED_LOCK
						       : (uint16_t)arg;

	if (alteration)
		pin_area_note_alteration(area, start, *size, alteration);
	if (call == PIN_PAGES_LOCK)
		pin_mark_program_lock(start, *size, true);
	if (call == PIN_PAGES_ADVISE)
		return advise(start, *size, arg);
	return call == PIN_PAGES_UNLOCK ? unlock(start, *size) : 0;
}

int pin_pages_call(enum pin_page_call call, char *start, size_t size, int arg)
{
	int code = 0;
	PIN_KEEP_ERRNO;

	pin_enter();
	for (size_t piece; size > 0 && code == 0; start += piece, size -= piece) {
		piece = size;
		code = call_in_area(call, start, &piece, arg);
		if (code < 0 && call == PIN_PAGES_ADVISE)
			code = pin_sys_advise(start, size, arg);
		else if (code < 0)
			code = call == PIN_PAGES_UNLOCK ? pin_sys_unlock(start, size) : 0;
	}
	return code;
}

/* What the program has locked or registered itself stays. */
static bool unlock_area(struct pin_area *area)
{
	struct pin_region *region = &area->region;
	PIN_GUARD(&pin_regions_lock);

	if (!region->is_locked || region->queue ||
	    pin_caller_ranges_overlap(region->base, region->size))
		return false;
	for (size_t done = 0, run; done < region->ready; done += run) {
		done += pin_program_lock_run(region->base + done, region->ready - done, true);
		run = pin_program_lock_run(region->base + done, region->ready - done, false);
		if (run > 0)
			pin_sys_unlock(region->base + done, run);
	}
	region->is_locked = false;
	pin_region_update(region);
	return true;
}

static bool unlock_some_area(struct pin_pool *pool)
{
	PIN_GUARD(&pool->lock);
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

void pin_pages_lock_again(void)
{
	PIN_KEEP_ERRNO;

	pin_enter();
	pin_forget_program_locks();
	PIN_GUARD(&pin_regions_lock);
	pin_for_each_region(region) {
		if (region->phase == PIN_LIVE && region->is_locked &&
		    pin_sys_lock(region->base, region->ready) != 0 &&
		    !pin_sys_has_locked(pin_align_down(region->base, pin_page_size()), 1)) {
			region->is_locked = false;
			pin_region_update(region);
			pin_add(&pin_downgrades[PIN_CAUSE_MEMLOCK], 1);
		}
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
