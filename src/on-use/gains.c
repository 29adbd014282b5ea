/* gains.c - count, and report. */
#include "on-use/gains.h"

#include "on-use/pool.h"
#include "on-use/registrar.h"

#include <pthread.h>

static _Atomic size_t counts[GAINS];

void count(enum gain gain, size_t amount)
{
	pin_add(&counts[gain], amount);
	if (!pin_load(pin_core.is_tracing))
		return;
	if (gain < POOLED)
		pin_core.trace_counters("copied", "\"direct\":%zu,\"staged\":%zu,\"pageable\":%zu",
					pin_load(&counts[DIRECT]), pin_load(&counts[STAGED]),
					pin_load(&counts[PAGEABLE]));
	else
		pin_core.trace_counters("host allocations", "\"saved\":%zu,\"made\":%zu",
					pin_load(&counts[POOLED]), pin_load(&counts[FROM_DRIVER]));
}

static void summarize(int fd)
{
	if (!pin_load(&found_driver)) {
		pin_core.print(fd, "  on use: the program has not used CUDA");
		return;
	}
	pin_core.print(fd, "  copies of large blocks: direct %s, staged %s, pageable %s",
		       PIN_SIZE(pin_load(&counts[DIRECT])), PIN_SIZE(pin_load(&counts[STAGED])),
		       PIN_SIZE(pin_load(&counts[PAGEABLE])));
	pin_core.print(fd, "  host allocations: saved %zu, made by the driver %zu",
		       pin_load(&counts[POOLED]), pin_load(&counts[FROM_DRIVER]));
	if (why_stood_down() || why_no_gain())
		pin_core.print(fd, "  stood down: %s", why_stood_down() ?: why_no_gain());
}

static void decay_while_idle(void)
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
	static const struct pin_guest guest = { .decay = decay_while_idle, .summarize = summarize };

	atomic_store(pin_core.guest, &guest);
	pthread_atfork(NULL, NULL, start_from_zero);
}
