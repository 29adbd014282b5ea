/* pages.c - stand in for the kernel where a call would undo a pin, and note what else it does. */
#include "base/pagesize.h"
#include "engine/fork.h"
#include "engine/reclaim.h"
#include "malloc/alteration.h"
#include "malloc/locked.h"
#include "malloc/malloc.h"
#include "malloc/yield.h"
#include "region/caller-pages.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint32_t marks_of_protection(int protection)
{
	return (protection & PROT_READ ? 0 : PIN_PAGE_UNREADABLE) |
	       (protection & PROT_WRITE ? 0 : PIN_PAGE_UNWRITABLE) |
	       (protection & PROT_EXEC ? PIN_PAGE_EXECUTABLE : 0);
}

static int protection_of_marks(uint64_t marks)
{
	return (marks & PIN_PAGE_UNREADABLE ? 0 : PROT_READ) |
	       (marks & PIN_PAGE_UNWRITABLE ? 0 : PROT_WRITE) |
	       (marks & PIN_PAGE_EXECUTABLE ? PROT_EXEC : 0);
}

/* The kernel would discard pages that the program has protected too.  All of these have the same
 * protection, unless it was set by a bare system call. */
static int zero_in_place(char *start, size_t size)
{
	int protection = protection_of_marks(pin_map_area(start));
	bool is_shut = !(protection & PROT_WRITE);

	if (is_shut ? pin_sys_protect(start, size, PROT_READ | PROT_WRITE) != 0
		    : !pin_pages_are_writable(start, size))
		return EAGAIN;
	memset(start, 0, size);
	return is_shut ? pin_sys_protect(start, size, protection) : 0;
}

static bool gives_zeroes(int advice)
{
	return advice == MADV_DONTNEED || advice == PIN_MADV_DONTNEED_LOCKED;
}

static bool takes_pages_away(int advice)
{
	return gives_zeroes(advice) || advice == MADV_FREE || advice == MADV_COLD ||
	       advice == MADV_PAGEOUT || advice == PIN_MADV_GUARD_INSTALL;
}

/* Pages that the program has mapped or locked itself are its own to give advice on. */
static int advise(char *start, size_t size, int advice)
{
	uint64_t marks = pin_map_area(start);

	pin_mark_pages(start, size, pin_alteration_by(advice));
	if (!takes_pages_away(advice) || marks & PIN_PAGE_REPLACED)
		return pin_sys_advise(start, size, advice);
	if (marks & PIN_PAGE_LOCKED && advice != PIN_MADV_DONTNEED_LOCKED)
		return EINVAL;
	int code = pin_discard_unless_pinned(start, size, advice);

	if (code != EBUSY)
		return code;
	if (advice == PIN_MADV_GUARD_INSTALL) /* as from a kernel that has no guards */
		return EINVAL;
	return gives_zeroes(advice) ? zero_in_place(start, size) : 0;
}

/* Without the lock, the heap could find the pages unmarked, and yield them only after the
 * program's mlock has returned. */
static void set_locked_mark(char *start, size_t size, bool is_locked) PIN_REQUIRES(pin_regions_lock)
{
	if (is_locked)
		pin_mark_pages(start, size, PIN_PAGE_LOCKED);
	else
		pin_unmark_pages(start, size, PIN_PAGE_LOCKED);
}

static int unlock(char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	set_locked_mark(start, size, false);
	pin_for_each_region_in(region, start, size)
		if (region->is_locked && !(pin_map_area(start) & PIN_PAGE_REPLACED))
			return 0;
	return pin_sys_unlock(start, size);
}

static void mark_locked(char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	set_locked_mark(start, size, true);
}

/* The new pages are not pinned, and may be a file's, so they must not be handed out again.  Only a
 * large block of the locked heap is seen to as it is freed. */
static void note_replaced(struct pin_area *area, char *start, size_t size)
{
	bool has_slab = false;

	pin_unmark_pages(start, size, PIN_AREA_MARKS);
	pin_mark_pages(start, size, PIN_PAGE_REPLACED);
	for (size_t done = 0; done < size; done += PIN_GRANULE) {
		uint64_t entry = pin_map_entry(start + done);

		has_slab |= entry && pin_packed_class(entry) != PIN_ENTRY_LARGE;
	}
	if (has_slab || area->region.placement->kind != &pin_locked_kind)
		pin_give_up_region(&area->region);
}

/* For pages of one area that have the same marks. */
static int call_on_run(enum pin_page_call call, char *start, size_t size, int arg)
{
	struct pin_area *area = pin_packed_record(pin_map_area(start));

	if (call == PIN_PAGES_ADVISE)
		return advise(start, size, arg);
	if (call == PIN_PAGES_UNLOCK)
		return unlock(start, size);
	if (call == PIN_PAGES_WILL_PROTECT) {
		pin_mark_pages(start, size, PIN_PAGE_PROTECTED | (arg ? PIN_PAGE_KEYED : 0));
	} else if (call == PIN_PAGES_PROTECTED) {
		pin_unmark_pages(start, size, PIN_PAGE_PROTECTION & ~marks_of_protection(arg));
		pin_mark_pages(start, size, marks_of_protection(arg));
	} else if (call == PIN_PAGES_REPLACED) {
		note_replaced(area, start, size);
	} else {
		mark_locked(start, size);
	}
	return 0;
}

static size_t run_of_like_pages(const char *start, size_t size)
{
	uint64_t word = pin_map_area(start);
	size_t run = pin_page_size();

	while (run < size && pin_map_area(start + run) == word)
		run += pin_page_size();
	return run;
}

static int call_past_heap(enum pin_page_call call, char *start, size_t size, int arg)
{
	if (call == PIN_PAGES_ADVISE)
		return pin_sys_advise(start, size, arg);
	return call == PIN_PAGES_UNLOCK ? pin_sys_unlock(start, size) : 0;
}

static int call_on_range(enum pin_page_call call, const void *address, size_t bytes, int arg)
{
	struct pin_pages pages = pin_pages_under(address, bytes);
	char *start = pages.start;
	size_t size = pin_pages_bytes(&pages);
	int code = 0;

	/* So that our own calls pass the wrappers. */
	uint32_t ranks = pin_enter_rank(PIN_RANK_ALLOCATORS);

	for (size_t run; size > 0 && code == 0; start += run, size -= run) {
		bool is_on_heap = pin_map_area(start);

		run = is_on_heap ? run_of_like_pages(start, size) : size;
		code = (is_on_heap ? call_on_run : call_past_heap)(call, start, run, arg);
	}
	pin_ranks_held = ranks;
	if (call == PIN_PAGES_REPLACED)
		pin_retire_newly_spoiled();
	return code;
}

static void unmap_unreached(struct pin_pool *pool)
{
	PIN_GUARD(pin_pool_lock(pool));
	PIN_GUARD(&pin_regions_lock);
	pin_list_for_each(struct pin_area, area, &pool->areas, link)
		if (!area->region.queue)
			pin_region_seal(&area->region);
}

/* mlockall counts every mapped byte, so the heap first gives up those that it can. */
static int lock_all(int flags)
{
	pin_reclaim(false, false);
	pin_for_each_pool(pool)
		unmap_unreached(pool);
	PIN_GUARD(&pin_regions_lock);
	if (syscall(SYS_mlockall, flags) != 0)
		return errno;
	pin_is_all_locked = true;
	return 0;
}

/* Not the pages that the program has replaced, nor the holes, which are in no area as far as the
 * address map knows. */
static void lock_own_pages(struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	if (region->placement->kind == &pin_callers_kind) {
		pin_region_lock_again(region, region->base, region->ready);
		return;
	}
	for (size_t done = 0, run; done < region->ready; done += run) {
		uint64_t word = pin_map_area(region->base + done);

		run = run_of_like_pages(region->base + done, region->ready - done);
		if (word ? !(word & PIN_PAGE_REPLACED) : region->hole_bytes == 0)
			pin_region_lock_again(region, region->base + done, run);
	}
}

static void lock_again(void)
{
	pin_forget_program_locks();
	PIN_GUARD(&pin_regions_lock);
	pin_for_each_region(region) {
		if (region->phase == PIN_BUILDING)
			region->may_be_unlocked = true;
		else if (region->phase == PIN_LIVE)
			lock_own_pages(region);
	}
}

int pin_malloc_pages(enum pin_page_call call, const void *start, size_t size, int arg)
{
	if (!pin_may_wait_for(PIN_RANK_ALLOCATORS) || size >= PIN_LARGEST)
		return -1;
	PIN_KEEP_ERRNO;

	pin_enter();
	if (call == PIN_PAGES_LOCK_ALL)
		return lock_all(arg);
	if (call == PIN_PAGES_NOT_LOCKED) {
		struct pin_pages pages = pin_pages_under(start, size);

		return pin_client() && pin_yield_to_lock(pin_pages_bytes(&pages)) ? 0 : ENOMEM;
	}
	if (call != PIN_PAGES_ALL_UNLOCKED)
		return call_on_range(call, start, size, arg);
	lock_again();
	return 0;
}
