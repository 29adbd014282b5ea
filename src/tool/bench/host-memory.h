/* host-memory.h - the kinds of host memory that `pinalloc bench` copies from and to.
 *
 * The device is active before any of these runs.  They give up on failure. */
#ifndef PIN_TOOL_HOST_MEMORY_H
#define PIN_TOOL_HOST_MEMORY_H

#include <stddef.h>

struct host_memory {
	const char *name;
	void (*prepare)(void);          /* optional, and not timed */
	void *(*allocate)(size_t size); /* the CPU can use the block at once */
	void (*release)(void *block, size_t size);
};

#define HOST_MEMORY_KINDS 7

extern const struct host_memory host_memories[HOST_MEMORY_KINDS];

#endif
