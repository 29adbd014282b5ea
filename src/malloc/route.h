/* route.h - malloc's pool, and the front end that has the other heap. */
#ifndef PIN_MALLOC_ROUTE_H
#define PIN_MALLOC_ROUTE_H

#include "heap/pool.h"
#include "malloc/malloc.h"

/* Both are set before the pool is made. */
extern _Atomic(const struct pin_front_end *) pin_front_end;
extern _Atomic size_t pin_malloc_least_size;

void pin_close_shortcut(void);

#endif
