/* stats.c - gather the counters, for pin_get_stats and for the summary at exit. */
#include "api/stats.h"

#include "api/fail.h"
#include "base/diag.h"
#include "base/meta.h"
#include "base/settings.h"
#include "base/stderr.h"
#include "base/text.h"
#include "engine/fork.h"
#include "engine/usage.h"
#include "heap/pool.h"
#include "region/budget.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_STATS_SIZE (offsetof(pin_stats_t, downgrades_placement) + sizeof(uint64_t))
#define MILLISECONDS "%" PRIu64 ".%02" PRIu64 " ms"
#define AS_MILLISECONDS(ns) (ns) / PIN_MILLISECOND, (ns) % PIN_MILLISECOND / 10000

static pin_stats_t gather(void)
{
	struct pin_region_totals totals;
	struct pin_usage usage;

	pin_settings();
	pin_enter();
	pin_usage_get(NULL, &usage);
	pin_regions_get_totals(&totals);
	return (pin_stats_t){
		.live_bytes = usage.live,
		.held_bytes = usage.held,
		.cached_bytes = usage.cached,
		.pinned_bytes = totals.pinned,
		.peak_pinned_bytes = totals.peak_pinned,
		.idle_bytes = usage.idle,
		.pageable_bytes = totals.pageable,
		.metadata_bytes = pin_load(&pin_meta_bytes),
		.budget_bytes = pin_budget(&pin_pinned_kind),
		.regions = totals.count,
		.kernel_calls = pin_load(&pin_kernel_calls.count),
		.kernel_ns = pin_load(&pin_kernel_calls.nanoseconds),
		.driver_calls = pin_load(&pin_driver_calls.count),
		.driver_ns = pin_load(&pin_driver_calls.nanoseconds),
		.downgrades_memlock = pin_downgrades(PIN_CAUSE_MEMLOCK),
		.downgrades_budget = pin_downgrades(PIN_CAUSE_BUDGET),
		.downgrades_pool_size = pin_downgrades(PIN_CAUSE_POOL_SIZE),
		.downgrades_driver = pin_downgrades(PIN_CAUSE_DRIVER),
		.downgrades_registration = pin_downgrades(PIN_CAUSE_REGISTRATION),
		.downgrades_placement = pin_downgrades(PIN_CAUSE_PLACEMENT),
	};
}

int pin_get_stats(pin_stats_t *theirs)
{
	pin_stats_t stats = gather();

	return pin_copy_out(theirs, &stats, sizeof(stats), FIRST_STATS_SIZE);
}

/* A script starts many small programs, of which nobody wants to hear. */
static bool is_noteworthy(const pin_stats_t *stats)
{
	for (int cause = 0; cause < PIN_CAUSE_COUNT; cause++)
		if (pin_downgrades(cause) > 0)
			return true;
	return stats->peak_pinned_bytes >= PIN_MIB || !pin_is_descendant();
}

static void print_summary(void)
{
	pin_stats_t stats = gather();

	if (!is_noteworthy(&stats))
		return;
	int fd = pin_stderr_at_exit();

	pin_print(fd, "summary of %s (process %d)", program_invocation_short_name, getpid());
	pin_print(fd, "  bytes: live %s, idle %s, held %s, pinned %s, peak %s, pageable %s",
		  PIN_SIZE(stats.live_bytes), PIN_SIZE(stats.idle_bytes),
		  PIN_SIZE(stats.held_bytes), PIN_SIZE(stats.pinned_bytes),
		  PIN_SIZE(stats.peak_pinned_bytes), PIN_SIZE(stats.pageable_bytes));
	pin_print(fd,
		  "  driver calls: %" PRIu64 " in " MILLISECONDS ", kernel calls: %" PRIu64
		  " in " MILLISECONDS,
		  stats.driver_calls, AS_MILLISECONDS(stats.driver_ns), stats.kernel_calls,
		  AS_MILLISECONDS(stats.kernel_ns));
	pin_print(fd,
		  "  downgrades: memlock %" PRIu64 ", budget %" PRIu64 ", pool_size %" PRIu64
		  ", driver %" PRIu64 ", registration %" PRIu64 ", placement %" PRIu64,
		  stats.downgrades_memlock, stats.downgrades_budget, stats.downgrades_pool_size,
		  stats.downgrades_driver, stats.downgrades_registration,
		  stats.downgrades_placement);
	if (pin_client() && pin_client()->summarize)
		pin_client()->summarize(fd);
}

/* Nothing is torn down at exit: other threads and later destructors may still be calling.  The
 * priority puts a static link behind the program's own destructors. */
__attribute__((destructor(101))) void pin_report_at_exit(void)
{
	static atomic_bool has_reported; /* a later destructor may call _exit */

	if (atomic_exchange(&has_reported, true))
		return;
	/* A program that never called us has not read the settings, and need not now. */
	if (!pin_settings_exist() && (PIN_IS_STATIC || (!secure_getenv("PINALLOC_STATS") &&
							!secure_getenv("PINALLOC_TRACE"))))
		return;
	if (pin_settings()->stats && pin_is_interrupted())
		pin_print(pin_stderr_at_exit(),
			  "no summary of %s: a signal handler has interrupted the allocator",
			  program_invocation_short_name);
	else if (pin_settings()->stats)
		print_summary();
	if (pin_load(&pin_tracing) && !pin_is_interrupted())
		pin_usage_trace(true);
}
