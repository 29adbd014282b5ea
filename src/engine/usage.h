/* usage.h - add up what the heap holds.  The fast paths count nothing. */
#ifndef PIN_USAGE_H
#define PIN_USAGE_H

#include "base/trace.h"
#include "heap/pool.h"

struct pin_usage {
	size_t total;
	size_t live;
	size_t held;
	size_t cached;
	size_t idle;
};

/* No lock may be held for any of these.  Of one pool, held blocks count as live. */
void pin_usage_get(const struct pin_pool *only, struct pin_usage *usage);
void pin_usage_trace(bool even_if_recent);

static inline void pin_usage_sample(void)
{
	if (unlikely(pin_load(&pin_tracing)))
		pin_usage_trace(false);
}

#endif
