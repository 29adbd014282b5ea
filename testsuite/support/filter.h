/* filter.h - seccomp filters that a test puts on its own process. */
#ifndef TEST_FILTER_H
#define TEST_FILTER_H

#include <stdbool.h>

/* Whether filters work here; if not, prints that `what` is skipped. */
bool can_filter_calls(const char *what);

/* From now on that system call fails with `error`, in this thread and those that it starts. */
void refuse_call(long number, int error);

/* The same for the calls of mprotect that ask for writable pages. */
void refuse_to_make_writable(int error);

/* Runs prepare(), then work(), in a child.  Returns the number of the first system call that
 * work() makes, or -1 if it makes none. */
long first_call_made_by(void (*prepare)(void), void (*work)(void));

#endif
