/* alteration.h - what the program has done to the pages of its blocks, to be undone when they go.
 *
 * glibc unmaps a large block when it is freed, and programs count on that to end its protection,
 * its lock and its advice.  Each kind has a mark in the address map.  Marking takes no lock, as a
 * garbage collector protects pages while it has the other threads stopped. */
#ifndef PIN_MALLOC_ALTERATION_H
#define PIN_MALLOC_ALTERATION_H

#include "heap/pool.h"

/* Beside PIN_PAGE_LOCKED and PIN_PAGE_REPLACED, and those of alteration.c's table. */
enum {
	PIN_PAGE_PROTECTED = 4, /* or the program has tried to */
	PIN_PAGE_KEYED = 8,

	/* What the protection is. */
	PIN_PAGE_UNREADABLE = 0x10,
	PIN_PAGE_UNWRITABLE = 0x20,
	PIN_PAGE_EXECUTABLE = 0x40,
	PIN_PAGE_PROTECTION = PIN_PAGE_UNREADABLE | PIN_PAGE_UNWRITABLE | PIN_PAGE_EXECUTABLE
};

/* 0 for an advice that leaves nothing behind. */
uint32_t pin_alteration_by(int advice);

/* Pages off the heap are passed over.  PIN_PAGE_LOCKED is set under pin_regions_lock, so that
 * whoever unlocks for the heap sees it or comes before the program's call. */
void pin_mark_pages(const char *start, size_t size, uint32_t marks);
void pin_unmark_pages(const char *start, size_t size, uint32_t marks);

/* The length of the run from `start` whose pages all have one of the marks, or all have none. */
size_t pin_marked_run(const char *start, size_t size, uint32_t marks, bool is_marked);

/* All the marks in a range of an area. */
uint32_t pin_area_marks(const struct pin_area *area, const char *start, size_t size);

/* The hook `vacate` of struct pin_client. */
void pin_alterations_undo(struct pin_area *area, char *start, size_t size);

/* The program has mapped other pages over some of a region.  Nothing more is handed out from it. */
void pin_give_up_region(struct pin_region *region);

/* For a large block that has been freed: maps fresh pages over any that the program has replaced,
 * or else retires the area.  No lock may be held. */
void pin_take_back_replaced(struct pin_extent *extent);

/* For when the kernel has dropped them all.  No pool's lock may be held. */
void pin_forget_program_locks(void);

/* A child has none of the locks.  It also lacks the pages that were kept from it, and nothing else
 * may get their addresses. */
void pin_alterations_inherit(struct pin_area *area);

#endif
