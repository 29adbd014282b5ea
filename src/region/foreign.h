/* foreign.h - the caller's own memory, pinned in place. */
#ifndef PIN_FOREIGN_H
#define PIN_FOREIGN_H

#include "region/region.h"

/* With `is_pinned`, the range lies in a pinned block, and is only noted.  These call drivers. */
bool pin_foreign_add(char *start, size_t size, bool is_pinned, struct pin_error *error);
bool pin_foreign_remove(char *start, size_t size, struct pin_error *error);

/* Runs `visit` on the region that covers `address`, under a lock.  False if there is none. */
bool pin_foreign_visit(const void *address, void (*visit)(const struct pin_region *, void *arg),
		       void *arg);

void pin_foreign_fork(enum pin_fork_phase phase);

#endif
