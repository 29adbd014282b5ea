/* stress.c - everything at once on 16 threads, while the fake drivers fail at random.
 *
 * The threads run in rounds, and between two rounds the counters are held against the kernel and
 * the fakes.  PIN_STRESS_SEED chooses the operations, though not how the threads interleave.
 * PIN_STRESS_SECONDS is the time that the scenarios share; without it each runs a few rounds. */
#include "options.h"
#include "worker.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>

enum { THREADS = 16, STEPS_PER_ROUND = 400, FAILURE_PERMILLE = 30 };
enum { QUICK_ROUNDS = 10, SANITIZED_ROUNDS = 4, PERIODS = 10, SECONDS_TO_JUDGE_GROWTH = 60 };

static const struct scenario {
	const char *plugins;
	const char *method;
	const char *cache_max;
} scenarios[] = {
	{ "none", "", "" },
	{ "cuda,hsa", "register", "4M" },
	{ "hsa,cuda", "driver", "" },
	{ "cuda,hsa", "driver", "4M" },
};

/* The highest of each that an audit saw in one period, in KiB or as a count. */
enum gauge { LIVE, PINNED, METADATA, RESIDENT_AT_REST, MAPPINGS, GAUGES };

struct period {
	size_t peaks[GAUGES];
};

static struct worker workers[THREADS];

static double scenario_seconds(void)
{
	return stress_seconds() / COUNT_OF(scenarios);
}

static size_t count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t count = 0;

	ck_require(maps, "cannot read /proc/self/maps");
	for (int c; (c = getc_unlocked(maps)) != EOF;)
		count += c == '\n';
	fclose(maps);
	return count;
}

static void run_round(uint64_t *seed)
{
	pthread_t threads[THREADS];

	fail_drivers(next_random(seed), FAILURE_PERMILLE);
	for (int i = 0; i < THREADS; i++) {
		workers[i].steps_left = STEPS_PER_ROUND;
		threads[i] = start_thread(worker_run, &workers[i]);
	}
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	fail_drivers(0, 0);
	assert_ok(pin_wait_holds());
	for (int i = 0; i < THREADS; i++)
		worker_forget_holds(&workers[i]);
}

/* Trimming first makes the library finish what a failed driver call has put off. */
static void check_pinned_bytes(const struct scenario *scenario)
{
	/* A guest pins a region's holes too, which the kernel does not count as locked. */
	if (!has_drivers())
		detach_guests();
	pin_trim();
	pin_stats_t stats = current_stats();

	ck_assert_uint_eq(locked_bytes(), has_drivers() ? 0 : stats.pinned_bytes);
	if (!has_drivers())
		return;
	/* A driver's own allocation has room to be aligned in, and what HSA locks has a lead. */
	size_t slack =
		stats.regions * (strcmp(scenario->method, "driver") == 0 ? 64 * KIB + page_size()
				 : strncmp(scenario->plugins, "hsa", 3) == 0 ? page_size()
									     : 0);

	ck_assert_uint_ge(provider_bytes(), stats.pinned_bytes);
	ck_assert_uint_le(provider_bytes(), stats.pinned_bytes + slack);
}

static void note_reading(struct period *period, enum gauge gauge, size_t reading)
{
	if (period->peaks[gauge] < reading)
		period->peaks[gauge] = reading;
}

static void audit(struct period *period)
{
	pin_stats_t stats = current_stats();
	size_t live = mailboxes_audit();

	for (int i = 0; i < THREADS; i++)
		live += worker_audit(&workers[i]);
	ck_assert_uint_ge(stats.live_bytes, live);
	if (!has_red_zones())
		ck_assert_uint_eq(stats.live_bytes, live);
	ck_assert_uint_eq(stats.held_bytes, 0);
	ck_assert_uint_le(stats.peak_pinned_bytes, stats.budget_bytes);

	note_reading(period, LIVE, live / KIB);
	note_reading(period, PINNED, stats.pinned_bytes / KIB);
	note_reading(period, METADATA, stats.metadata_bytes / KIB);
	note_reading(period, MAPPINGS, count_mappings());
}

/* With no block left, since the blocks of the moment would hide a leak of megabytes. */
static void rest(struct period *period)
{
	for (int i = 0; i < THREADS; i++)
		worker_free_blocks(&workers[i]);
	mailboxes_empty();
	pin_trim();
	malloc_trim(0);
	note_reading(period, RESIDENT_AT_REST, status_bytes("VmRSS") / KIB);
}

static void report(double seconds, int rounds, const struct period *period)
{
	printf("%8.0f %10d", seconds, rounds * THREADS * STEPS_PER_ROUND);
	for (int gauge = 0; gauge < GAUGES; gauge++)
		printf(" %10zu", period->peaks[gauge]);
	putchar('\n');
	fflush(stdout);
}

static size_t peak_of(const struct period *periods, int count, enum gauge gauge)
{
	size_t peak = 0;

	for (int i = 0; i < count; i++)
		if (peak < periods[i].peaks[gauge])
			peak = periods[i].peaks[gauge];
	return peak;
}

/* A steady leak would double the peak.  Sanitizers keep freed memory of their own. */
static void check_flat(const struct period periods[PERIODS])
{
	for (enum gauge gauge = METADATA; gauge <= (has_sanitizer() ? METADATA : MAPPINGS); gauge++)
		ck_assert_uint_le(peak_of(periods + PERIODS / 2, PERIODS / 2, gauge),
				  peak_of(periods, PERIODS / 2, gauge) * 5 / 4);
}

static void run_rounds(const struct scenario *scenario, uint64_t seed)
{
	struct period periods[PERIODS] = { 0 };
	double seconds = scenario_seconds();
	int period_count = seconds > 0 ? PERIODS : 1;
	double start = now();
	int least_rounds = has_sanitizer() ? SANITIZED_ROUNDS : QUICK_ROUNDS;
	int rounds = 0;

	printf("%8s %10s %10s %10s %10s %10s %10s\n", "seconds", "steps", "live KiB", "pinned KiB",
	       "meta KiB", "rest KiB", "mappings");
	for (int period = 0; period < period_count; period++) {
		do {
			run_round(&seed);
			audit(&periods[period]);
			if (++rounds % 2 == 0)
				check_pinned_bytes(scenario);
		} while (rounds < least_rounds || now() - start < seconds * (period + 1) / PERIODS);
		rest(&periods[period]);
		report(now() - start, rounds, &periods[period]);
	}
	if (seconds >= SECONDS_TO_JUDGE_GROWTH)
		check_flat(periods);
}

static void check_nothing_is_left(void)
{
	uint64_t served = 0;
	uint64_t refused = 0;

	for (int i = 0; i < THREADS; i++) {
		served += workers[i].served;
		refused += workers[i].refused;
		worker_finish(&workers[i]);
	}
	mailboxes_empty();
	pin_trim();
	pin_stats_t stats = current_stats();

	printf("%" PRIu64 " blocks served, %" PRIu64 " refused, %" PRIu64 " driver calls failed\n",
	       served, refused, driver_failures());
	fflush(stdout);
	ck_assert_uint_gt(served, refused);
	ck_assert(!has_drivers() || driver_failures() > 0);
	ck_assert_uint_eq(stats.live_bytes + stats.cached_bytes, 0);
	ck_assert_uint_eq(stats.regions, 0);
	ck_assert_uint_eq(stats.pinned_bytes + stats.pageable_bytes, 0);
	ck_assert_uint_eq(locked_bytes(), 0);
	ck_assert_uint_eq(bytes_known_to_devices(), 0);
	detach_guests();
}

START_TEST(everything_at_once)
{
	const struct scenario *scenario = &scenarios[_i];
	uint64_t seed = stress_seed();

	printf("\nPIN_STRESS_SEED=%" PRIu64 " PINALLOC_PLUGINS=%s PINALLOC_METHOD=%s\n", seed,
	       scenario->plugins, scenario->method);
	setenv("PINALLOC_METHOD", scenario->method, 1);
	setenv("PINALLOC_CACHE_MAX", scenario->cache_max, 1);
	setenv("PINALLOC_MAX", "64M", 1);
	setenv("PINALLOC_QUIET", "1", 1);
	start_devices(scenario->plugins);
	seed += (uint64_t)_i << 32;
	for (int i = 0; i < THREADS; i++)
		worker_init(&workers[i], next_random(&seed));
	run_rounds(scenario, seed);
	check_nothing_is_left();
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "stress");
	bool can_mlock = can_lock(8 * MIB, "the scenario without drivers");

	tcase_set_timeout(tcase, scenario_seconds() + 240);
	tcase_add_loop_test(tcase, everything_at_once, can_mlock ? 0 : 1, COUNT_OF(scenarios));
}
