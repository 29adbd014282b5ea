/* route.h - decide between our heap and glibc's, for whatever the thread cache cannot serve.
 *
 * Nothing here calls a driver or waits for one without a bound.  `caller` is the
 * return address of the function that the program called. */
#ifndef PIN_ROUTE_H
#define PIN_ROUTE_H

#include "base/compiler.h"

/* These fail with ENOMEM.  The alignment is a power of two. */
void *pin_route_malloc(size_t size, const void *caller);
void *pin_route_calloc(size_t size, const void *caller);
void *pin_route_memalign(size_t alignment, size_t size, const void *caller);

/* The block is not NULL, nor the size 0. */
void *pin_route_realloc(void *block, size_t size, const void *caller);

void pin_route_free(void *block);
size_t pin_route_usable_size(void *block);

/* While set, this thread's requests that would take a lock of ours go to glibc. */
extern __attribute__((visibility("hidden"))) PIN_TLS bool pin_route_is_closed;

#endif
