/* alteration.c - note the program's changes to pages, and take them back. */
#include "malloc/alteration.h"

#include "base/pagesize.h"
#include "engine/reclaim.h"

#include <sys/syscall.h>
#include <unistd.h>

/* HINTED stands for several kinds of advice, whose remedies do no harm where they are not needed.
 */
enum { OMITTED_FROM_FORK = 0x8000, HINTED = 0x20000, HUGE = 0x80000, LEAVE = -1 };

/* glibc unmaps a freed block above this size, and that ends its advice for huge pages too. */
#define LARGEST_LEFT_HUGE (32 * PIN_MIB)

static const struct {
	uint32_t mark;
	int advice;
	int remedy;
} lasting[] = {
	{ OMITTED_FROM_FORK, MADV_DONTFORK, MADV_DOFORK },
	{ 0x10000, MADV_WIPEONFORK, MADV_KEEPONFORK },
	{ HINTED, MADV_DONTDUMP, MADV_DODUMP },
	{ HINTED, MADV_MERGEABLE, MADV_UNMERGEABLE },
	{ HINTED, MADV_RANDOM, MADV_NORMAL },
	{ HINTED, MADV_SEQUENTIAL, MADV_NORMAL },
	{ 0x40000, MADV_NOHUGEPAGE, MADV_HUGEPAGE },
	{ HUGE, MADV_HUGEPAGE, LEAVE }, /* as pinned regions have it */
	{ 0x100000, PIN_MADV_GUARD_INSTALL, PIN_MADV_GUARD_REMOVE },
};

static _Atomic uint32_t marks_in_use; /* spares a process without them the walks */

uint32_t pin_alteration_by(int advice)
{
	for (size_t i = 0; i < PIN_COUNT_OF(lasting); i++)
		if (lasting[i].advice == advice)
			return lasting[i].mark;
	return 0;
}

/* The range may reach past the caller's block into an area that is going, so the word is swapped.
 */
static void change_marks(const char *start, size_t size, uint32_t set, uint32_t cleared)
{
	pin_assert(((set | cleared) & ~PIN_AREA_MARKS) == 0);
	for (const char *address = start; address < start + size; address += PIN_GRANULE) {
		for (uint64_t word;
		     (word = pin_map_area(address)) && (~word & set || word & cleared);) {
			struct pin_area *area = pin_packed_record(word);

			if (set)
				pin_store(&area->is_altered, true);
			atomic_compare_exchange_weak(
				&pin_map_leaf(address)->areas[pin_map_index(address)], &word,
				(word | set) & ~(uint64_t)cleared);
		}
	}
}

void pin_mark_pages(const char *start, size_t size, uint32_t marks)
{
	atomic_fetch_or(&marks_in_use, marks);
	change_marks(start, size, marks, 0);
}

void pin_unmark_pages(const char *start, size_t size, uint32_t marks)
{
	change_marks(start, size, 0, marks);
}

size_t pin_marked_run(const char *start, size_t size, uint32_t marks, bool is_marked)
{
	size_t run = 0;

	while (run < size && !(pin_map_area(start + run) & marks) != is_marked)
		run += PIN_GRANULE;
	return run;
}

uint32_t pin_area_marks(const struct pin_area *area, const char *start, size_t size)
{
	uint64_t words = 0;

	for (size_t done = pin_load(&area->is_altered) ? 0 : size; done < size; done += PIN_GRANULE)
		words |= pin_map_area(start + done);
	return words & PIN_AREA_MARKS;
}

/* Fresh pages end everything at once.  They would lack the placement of a pin_ allocator's. */
static bool renew(struct pin_area *area, char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	if (area->pool->index != PIN_POOL_CLIENT || pin_must_keep_pages(start, size) ||
	    pin_sys_renew(start, size) != 0)
		return false;
	pin_region_lock_again(&area->region, start, size);
	return true;
}

static void undo(const struct pin_area *area, char *start, size_t size, uint32_t alterations)
{
	if (alterations & PIN_PAGE_KEYED)
		syscall(SYS_pkey_mprotect, start, size, PROT_READ | PROT_WRITE, 0);
	if (alterations & PIN_PAGE_PROTECTED)
		pin_sys_protect(start, size, PROT_READ | PROT_WRITE);
	for (size_t i = 0; i < PIN_COUNT_OF(lasting); i++)
		if (alterations & lasting[i].mark && lasting[i].remedy != LEAVE)
			pin_sys_advise(start, size, lasting[i].remedy);
	PIN_GUARD(&pin_regions_lock);
	if (alterations & PIN_PAGE_LOCKED && !area->region.is_locked && !pin_is_all_locked)
		pin_sys_unlock(start, size);
}

void pin_alterations_undo(struct pin_area *area, char *start, size_t size)
{
	uint32_t marks = pin_area_marks(area, start, size);

	if (marks)
		pin_unmark_pages(start, size, marks);
	/* NumPy asks for huge pages on each large array, which is not worth new pages. */
	if (size <= LARGEST_LEFT_HUGE)
		marks &= ~(uint32_t)HUGE;
	if (marks && !renew(area, start, size))
		undo(area, start, size, marks);
}

void pin_give_up_region(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	region->is_unfit = true;
	pin_region_update(region);
}

void pin_take_back_replaced(struct pin_extent *extent)
{
	char *first = pin_align_up(extent->base, pin_page_size());
	size_t size =
		pin_round_down(pin_excess((uintptr_t)extent->base + extent->size, (uintptr_t)first),
			       pin_page_size());
	PIN_KEEP_ERRNO;

	if (!(pin_area_marks(extent->area, first, size) & PIN_PAGE_REPLACED))
		return;
	if (renew(extent->area, first, size)) {
		pin_unmark_pages(first, size, PIN_AREA_MARKS);
		return;
	}
	pin_give_up_region(&extent->area->region);
	pin_retire_spoiled();
}

void pin_forget_program_locks(void)
{
	pin_lock(&pin_regions_lock);
	pin_is_all_locked = false;
	pin_unlock(&pin_regions_lock);
	if (!(atomic_fetch_and(&marks_in_use, ~(uint32_t)PIN_PAGE_LOCKED) & PIN_PAGE_LOCKED))
		return;
	pin_for_each_pool(pool) {
		PIN_GUARD(pin_pool_lock(pool));
		pin_list_for_each(struct pin_area, area, &pool->areas, link)
			if (pin_load(&area->is_altered))
				pin_unmark_pages(area->region.base, area->region.ready,
						 PIN_PAGE_LOCKED);
	}
}

/* MADV_DOFORK may have undone any part of the advice. */
static void plug_gaps(char *start, size_t size)
{
	if (size == 0 || pin_sys_is_mapped(start, size) ||
	    pin_sys_occupy(start, size, PROT_NONE) == 0 || size <= pin_page_size())
		return;
	size_t half = pin_round_up(size / 2, pin_page_size());

	plug_gaps(start, half);
	plug_gaps(start + half, size - half);
}

void pin_alterations_inherit(struct pin_area *area)
{
	struct pin_region *region = &area->region;
	uint32_t marks = pin_load(&marks_in_use) & (OMITTED_FROM_FORK | PIN_PAGE_LOCKED)
				 ? pin_area_marks(area, region->base, region->ready)
				 : 0;

	if (marks & PIN_PAGE_LOCKED)
		pin_unmark_pages(region->base, region->ready, PIN_PAGE_LOCKED);
	if (marks & OMITTED_FROM_FORK)
		plug_gaps(region->base, region->ready);
}
