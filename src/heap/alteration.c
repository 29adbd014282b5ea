/* alteration.c - note the program's changes to pages, and take them back. */
#include "heap/alteration.h"

#include "base/pagesize.h"
#include "heap/search.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { FIRST_ADVICE = 8, LEAVE = -1 };

static const struct {
	int advice;
	int remedy;
} lasting[] = {
	{ MADV_DONTFORK, MADV_DOFORK }, /* first, as FIRST_ADVICE stands for it */
	{ MADV_WIPEONFORK, MADV_KEEPONFORK },
	{ MADV_DONTDUMP, MADV_DODUMP },
	{ MADV_MERGEABLE, MADV_UNMERGEABLE },
	{ MADV_RANDOM, MADV_NORMAL },
	{ MADV_SEQUENTIAL, MADV_NORMAL },
	{ MADV_NOHUGEPAGE, MADV_HUGEPAGE },
	{ MADV_HUGEPAGE, LEAVE }, /* as pinned regions have it */
	{ PIN_MADV_GUARD_INSTALL, PIN_MADV_GUARD_REMOVE },
};

_Static_assert(FIRST_ADVICE << PIN_COUNT_OF(lasting) <= UINT16_MAX + 1, "each has a bit");

static atomic_bool has_program_locks;

uint16_t pin_alteration_by(int advice)
{
	for (size_t i = 0; i < PIN_COUNT_OF(lasting); i++)
		if (lasting[i].advice == advice)
			return (uint16_t)(FIRST_ADVICE << i);
	return 0;
}

void pin_area_note_alteration(struct pin_area *area, char *start, size_t size, uint16_t alteration)
{
	pin_assert_locked(&area->pool->lock);
	for (struct pin_extent *extent = pin_extent_containing(area, start);
	     extent && extent->base < start + size; extent = extent->after)
		if (extent->kind != PIN_EXTENT_FREE)
			extent->alterations |= alteration;
}

void pin_mark_program_lock(const char *start, size_t size, bool is_locked)
{
	if (is_locked)
		pin_store(&has_program_locks, true);
	for (const char *address = start; address < start + size; address += PIN_GRANULE) {
		_Atomic uint64_t *word = &pin_map_leaf(address)->areas[pin_map_index(address)];

		if (is_locked)
			atomic_fetch_or(word, PIN_AREA_LOCKED_BY_PROGRAM);
		else
			atomic_fetch_and(word, ~(uint64_t)PIN_AREA_LOCKED_BY_PROGRAM);
	}
}

size_t pin_program_lock_run(const char *start, size_t size, bool is_locked)
{
	size_t run = 0;

	while (run < size && (pin_map_area(start + run) & PIN_AREA_LOCKED_BY_PROGRAM) == is_locked)
		run += PIN_GRANULE;
	return run;
}

/* Fresh pages end everything at once, but a pin must keep the ones that it has. */
static bool renew(const struct pin_area *area, char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	return area->region.placement->kind == PIN_KIND_MALLOC && !pin_is_any_pinned(start, size) &&
	       pin_sys_renew(start, size) == 0;
}

static void undo(const struct pin_area *area, char *start, size_t size, uint16_t alterations)
{
	if (alterations & PIN_ALTERED_KEY)
		syscall(SYS_pkey_mprotect, start, size, PROT_READ | PROT_WRITE, 0);
	if (alterations & PIN_ALTERED_PROTECTION)
		pin_sys_protect(start, size, PROT_READ | PROT_WRITE);
	for (size_t i = 0; i < PIN_COUNT_OF(lasting); i++)
		if (alterations & FIRST_ADVICE << i && lasting[i].remedy != LEAVE)
			pin_sys_advise(start, size, lasting[i].remedy);
	PIN_GUARD(&pin_regions_lock);
	if (alterations & PIN_ALTERED_LOCK && !area->region.is_locked)
		pin_sys_unlock(start, size);
}

void pin_extent_vacate(const struct pin_extent *extent, char *start, size_t size, bool discards)
{
	const struct pin_area *area = extent->area;
	size_t unit = pin_placement_unit(area->region.placement);
	char *first = pin_align_up(start, unit);
	PIN_KEEP_ERRNO;

	size = pin_round_down(pin_excess((uintptr_t)start + size, (uintptr_t)first), unit);
	/* A child lacks the pages that were kept from it, and may have mapped others there. */
	if (size == 0 || (extent->alterations & FIRST_ADVICE && area->region.is_inherited))
		return;
	if (extent->alterations & PIN_ALTERED_LOCK)
		pin_mark_program_lock(first, size, false);
	if (extent->alterations && !renew(area, first, size))
		undo(area, first, size, extent->alterations);
	if (discards)
		pin_discard_unless_pinned(first, size, MADV_DONTNEED);
}

void pin_forget_program_locks(void)
{
	if (!atomic_exchange(&has_program_locks, false))
		return;
	pin_for_each_pool(pool) {
		PIN_GUARD(&pool->lock);
		pin_list_for_each(struct pin_area, area, &pool->areas, link)
			pin_mark_program_lock(area->region.base, area->region.ready, false);
	}
}
