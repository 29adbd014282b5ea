/* embedded_runtime.h - the interface of a small offload runtime.  Nothing in it shows pinalloc. */
#ifndef EMBEDDED_RUNTIME_H
#define EMBEDDED_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(default)

/* The device starts on first use, and again after a shutdown or in a forked child. */
void rt_shutdown(void);

/* Pinned memory.  A child does not inherit a staging buffer. */
void *rt_alloc(size_t size);
void *rt_alloc_staging(size_t size);
void rt_free(void *block);

/* Pins the program's own memory. */
bool rt_lock(void *address, size_t size);
bool rt_unlock(void *address);

/* Returns whether the device could read the memory directly. */
bool rt_upload(const void *source, size_t size);

#pragma GCC visibility pop

#endif
