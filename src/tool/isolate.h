/* isolate.h - do a job in a process of its own.
 *
 * The caller never allocates pinned memory or starts a driver itself, so each
 * child finds both untouched.  What a child prints goes to stderr, unless an
 * earlier child said it.  A child leaves no core file. */
#ifndef PIN_TOOL_ISOLATE_H
#define PIN_TOOL_ISOLATE_H

#include <stdbool.h>
#include <stddef.h>

struct ending {
	bool is_late;           /* it was killed at the deadline */
	int signal;             /* that ended it otherwise, or 0 */
	int exit_status;        /* if it was neither */
	const char *last_words; /* why it gave up or aborted, or ""; lasts until the next job */
};

/* Zeroed memory that stays shared with children. */
void *map_shared(size_t size);

/* Runs job(data) in a child.  A deadline is a time of seconds_now(), which the child may move if
 * it is in shared memory.  With one, the processes that the child has started end with it. */
struct ending supervise(void (*job)(void *data), void *data, const _Atomic double *deadline);

/* Runs job(data) with no deadline and copies its `size` bytes of data back.  Returns
 * NULL, or why the child failed, in text that lasts until the next job. */
const char *run_isolated(void (*job)(void *data), void *data, size_t size);

#endif
