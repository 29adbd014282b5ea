/* alteration.h - what the program has done to the pages of its blocks, to be undone when they go.
 *
 * glibc unmaps a large block when it is freed, and programs count on that to end its protection,
 * its lock and its advice.  Each extent has a bit for each kind.  The program's locks are also
 * marked in the address map, page by page, as ours lie on top of them. */
#ifndef PIN_ALTERATION_H
#define PIN_ALTERATION_H

#include "heap/pool.h"

enum { PIN_ALTERED_LOCK = 1, PIN_ALTERED_PROTECTION = 2, PIN_ALTERED_KEY = 4 };

/* 0 for an advice that leaves nothing behind. */
uint16_t pin_alteration_by(int advice);

/* These need the pool's lock, and a range that lies in the area. */
void pin_area_note_alteration(struct pin_area *area, char *start, size_t size, uint16_t alteration);
void pin_mark_program_lock(const char *start, size_t size, bool is_locked);

/* The length of the run from `start` whose pages are all as `is_locked` says. */
size_t pin_program_lock_run(const char *start, size_t size, bool is_locked);

/* For bytes that an extent in use is giving up.  With `discards`, unpinned pages go back too. */
void pin_extent_vacate(const struct pin_extent *extent, char *start, size_t size, bool discards);

/* For when the kernel has dropped them all.  No pool's lock may be held. */
void pin_forget_program_locks(void);

#endif
