/* memlock.h - mlock, and what to say when the limit refuses it. */
#ifndef PIN_MEMLOCK_H
#define PIN_MEMLOCK_H

#include "base/error.h"

#define PIN_MEMLOCK_REMEDY \
	"raise it with `ulimit -l` (`pinalloc info` shows how for systemd, Docker and Slurm)"

/* SIZE_MAX if there is none.  The second also gives that if the process may be exempt. */
size_t pin_memlock_soft_limit(void);
size_t pin_memlock_limit(void);

/* Refuses early what cannot succeed, so that no page is faulted in for nothing. */
bool pin_memlock_may_fit(size_t bytes, struct pin_error *error);

/* What the whole process has locked, by the kernel's count. */
size_t pin_memlock_in_use(void);

/* Turns mlock's error into words. */
bool pin_memlock_refuse(int code, size_t bytes, struct pin_error *error);

/* A failure leaves nothing locked. */
bool pin_memlock(char *base, size_t size, bool on_fault, struct pin_error *error);

/* For pages that a driver pins without locking them: a downgrade, unless the user is strict. */
bool pin_memlock_accept_unlocked(const struct pin_error *error);

#endif
