/* isolate.h - do a measurement in a process of its own.
 *
 * The caller never allocates pinned memory or starts a driver itself, so each
 * child finds both untouched. */
#ifndef PIN_TOOL_ISOLATE_H
#define PIN_TOOL_ISOLATE_H

#include <stddef.h>

/* Runs job(data) in a child and copies its `size` bytes of data back.  Returns
 * NULL, or why the child failed, in text that lasts until the next call.
 * Whatever else it prints to stderr is passed on, unless an earlier child said it. */
const char *run_isolated(void (*job)(void *data), void *data, size_t size);

#endif
