/* errands.h - have the helper thread do what malloc must not, and wait a short while for it.
 *
 * malloc's caller may be a driver, which holds a lock that the helper needs.  So every wait here
 * has a bound. */
#ifndef PIN_MALLOC_ERRANDS_H
#define PIN_MALLOC_ERRANDS_H

#include "heap/pool.h"

/* The hooks `delegate` and `patience` of struct pin_pool_policy. */
bool pin_run_errand(enum pin_errand errand);
uint64_t pin_patience_of_malloc(void);

/* Has the backlog worked off, and waits for that as long as `may_wait` keeps saying so. */
void pin_see_backlog_out(bool (*may_wait)(void));

#endif
