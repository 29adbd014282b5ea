/* gains.c - count, and report. */
#include "on-use/gains.h"

#include "on-use/pool.h"
#include "on-use/registrar.h"
#include "preload/set-up.h"

#include <pthread.h>

static _Atomic size_t counts[GAINS];

void count(enum gain gain, size_t amount)
{
	pin_add(&counts[gain], amount);
	if (!pin_load(pin_use.is_tracing))
		return;
	if (gain < POOLED)
		pin_use.trace_counters("copied", "\"direct\":%zu,\"staged\":%zu,\"pageable\":%zu",
				       pin_load(&counts[DIRECT]), pin_load(&counts[STAGED]),
				       pin_load(&counts[PAGEABLE]));
	else
		pin_use.trace_counters("host allocations", "\"saved\":%zu,\"made\":%zu",
				       pin_load(&counts[POOLED]), pin_load(&counts[FROM_DRIVER]));
}

void pin_summarize_on_use(int fd)
{
	if (!pin_load(&found_driver)) {
		pin_use.print(fd, "  on use: the program has not used CUDA");
		return;
	}
	pin_use.print(fd, "  copies of large blocks: direct %s, staged %s, pageable %s",
		      PIN_SIZE(pin_load(&counts[DIRECT])), PIN_SIZE(pin_load(&counts[STAGED])),
		      PIN_SIZE(pin_load(&counts[PAGEABLE])));
	pin_use.print(fd, "  host allocations: saved %zu, made by the driver %zu",
		      pin_load(&counts[POOLED]), pin_load(&counts[FROM_DRIVER]));
	if (why_stood_down() || why_no_gain())
		pin_use.print(fd, "  stood down: %s", why_stood_down() ?: why_no_gain());
}

void pin_decay_on_use(void)
{
	pool_decay(true);
}

static void start_from_zero(void)
{
	for (int gain = 0; gain < GAINS; gain++)
		pin_store(&counts[gain], 0);
}

static __attribute__((constructor)) void on_load(void)
{
	pthread_atfork(NULL, NULL, start_from_zero);
}
