/* bare.h - pin memory with no library. */
#ifndef PIN_BENCH_BARE_H
#define PIN_BENCH_BARE_H

#include <stddef.h>

/* The least that a program can do: map, advise, fault from every core, and lock. */
void *pin_barely(size_t size);

#endif
