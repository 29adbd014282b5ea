/* diag.h - messages to the user.  All of it leaves errno alone.
 *
 * Warnings and fatal errors may run the user's handler, so no lock may be held. */
#ifndef PIN_DIAG_H
#define PIN_DIAG_H

#include "base/error.h"
#include "base/lock.h"

#include <pinalloc.h>

PIN_PRIVATE void pin_warn(const char *format, ...) PIN_PRINTF(1, 2);
PIN_PRIVATE __attribute__((noreturn, cold)) void pin_fatal(const char *format, ...)
	PIN_PRINTF(1, 2);

/* These go straight to a descriptor, and are safe under a lock. */
void pin_debug(const char *format, ...) PIN_PRINTF(1, 2);
void pin_print(int fd, const char *format, ...) PIN_PRINTF(2, 3);

/* Counts a downgrade, and warns of the first of each cause:
 * "<error's text>; <consequence>". */
void pin_downgrade(const struct pin_error *error, const char *consequence);
void pin_count_downgrade(enum pin_cause cause); /* with no warning */
uint64_t pin_downgrades(enum pin_cause cause);

/* A forked child counts from zero, but is not warned again of what its parent was. */
void pin_diag_fork(enum pin_fork_phase phase);

extern struct pin_lock pin_handler_lock;

#endif
