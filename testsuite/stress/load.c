/* load.c - several threads use the heap as programs do, deeply enough to fill and drain every
 * cache, with trims in between.  Every block is stamped and checked.
 *
 * Each load runs on a device, which no memlock limit binds, and again with mlock. */
#include "options.h"
#include "steps.h"
#include "support/toy-plugin.h"

#include <inttypes.h>
#include <stdio.h>

/* The threads of a load without a budget of its own stay well below this. */
#define AMPLE (512 * MIB)

#define FALL_BACK "allocator=fallback=default_mem_fb"

enum { STEPS_PER_TRIM = 32, STEPS_PER_DEVICE = 4, STEPS_PER_RESERVATION = 8 };
enum { USUAL_SECONDS = 3, TIMEOUT_SECONDS = 120 };

static struct toy device;

static bool any_step(struct member *member)
{
	static step_function *const steps[] = { small_burst,        large_burst, held_burst,
						produce_or_consume, trade,       run_short_thread };

	return steps[roll(member, COUNT_OF(steps))](member);
}

/* A toy that does more than count takes a lock, which would hide races from ThreadSanitizer. */
static void attach_device(void)
{
	assert_ok(toy_attach(&device, "toy", TOY_PROVIDES | TOY_ONLY_COUNTS));
}

/* When the provider goes, its regions are retired, with blocks of them in the caches.  Until it is
 * back the memlock limit applies, so this needs a fallback. */
static bool any_step_or_new_device(struct member *member)
{
	if (member->index == 0 && roll(member, STEPS_PER_DEVICE) == 0) {
		assert_ok(pin_detach_plugin("toy"));
		attach_device();
	}
	return any_step(member);
}

/* A reservation that meets the budget has a last try of its own, and may be refused. */
static bool any_step_or_reserve(struct member *member)
{
	if (roll(member, STEPS_PER_RESERVATION) == 0) {
		int error = pin_reserve(MIB, NULL);

		ck_require(error == 0 || error == ENOMEM, "pin_reserve: %s", pin_last_error());
	}
	return any_step(member);
}

/* malloc leaves the registration of its regions to others. */
static bool any_step_then_register(struct member *member)
{
	bool has_worked = any_step(member);

	assert_ok(pin_wait_registered());
	return has_worked;
}

static const struct load {
	const char *name;
	step_function *step;
	const char *settings; /* for pin_configure() */
	size_t budget;        /* 0 for the default */
	int least_steps;      /* for each thread, however slow the machine */
	bool is_refused;      /* at times */
	bool is_for_malloc;
} loads[] = {
	{ "small bursts", small_burst, .least_steps = PIN_CLASS_COUNT },
	{ "large bursts", large_burst, .least_steps = 6 },
	{ "full stashes", fill_stashes, .least_steps = 2 },
	{ "held bursts", held_burst, .least_steps = 6 },
	{ "producers and consumers", produce_or_consume, .least_steps = PIN_CLASS_COUNT },
	{ "trading", trade, .least_steps = 40 },
	{ "short threads", run_short_thread, .least_steps = 6 },
	{ "all, with decay", any_step, "decay=1ms", .least_steps = 6 },
	{ "all, with a cap on idle memory", any_step, "cache_max=8M", .least_steps = 6 },
	{ "all, while the device is replaced", any_step_or_new_device, FALL_BACK,
	  .least_steps = 6 },
	{ "all, under a tight budget", any_step_or_reserve, .budget = 6 * MIB, .least_steps = 6,
	  .is_refused = true },
	{ "all, under a tiny budget", any_step, .budget = 256 * KIB, .least_steps = 6,
	  .is_refused = true },
	{ "all, as malloc under a tight budget", any_step_then_register, .budget = 6 * MIB,
	  .least_steps = 6, .is_refused = true, .is_for_malloc = true },
	{ "all, falling back on pageable memory", any_step, FALL_BACK, .budget = 6 * MIB,
	  .least_steps = 1 },
};

static const struct load *load;

static double seconds_per_run(void)
{
	return (stress_seconds() > 0 ? stress_seconds() : USUAL_SECONDS) / (2 * COUNT_OF(loads));
}

static void check_counters(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	assert_ok(pin_get_stats(&stats));
	ck_require(stats.pinned_bytes <= stats.budget_bytes, "%zu bytes are pinned, of %zu allowed",
		   stats.pinned_bytes, stats.budget_bytes);
}

static bool step_then_trim(struct member *member)
{
	if (!load->step(member))
		return false;
	if (roll(member, STEPS_PER_TRIM) == 0) {
		check_counters();
		pin_trim();
	}
	return true;
}

static void configure(void)
{
	char budget[32];

	snprintf(budget, sizeof(budget), "max=%zu", load->budget);
	assert_ok(pin_configure("quiet=on"));
	if (load->budget)
		assert_ok(pin_configure(budget));
	if (load->settings)
		assert_ok(pin_configure(load->settings));
	if (load->is_for_malloc)
		batch_use_mallocs_heap();
}

static void run_load(const char *provider)
{
	struct shift shift = { step_then_trim, load->least_steps, seconds_per_run(),
			       load->is_refused };
	double start = now();
	struct tally tally = crew_run(&shift, stress_seed());

	printf("%-38s %-7s %9" PRIu64 " served %7" PRIu64 " refused %6.2f s\n", load->name,
	       provider, tally.served, tally.refused, now() - start);
	fflush(stdout);
	free_undelivered_blocks();
	free_traded_blocks();
	free_inherited_blocks();
	pin_stats_t stats = current_stats();

	ck_assert_uint_gt(tally.served, 0);
	ck_assert_int_eq(tally.refused > 0, load->is_refused);
	ck_assert_uint_le(stats.peak_pinned_bytes, stats.budget_bytes);
	assert_nothing_left();
}

START_TEST(on_a_device)
{
	load = &loads[_i];
	configure();
	/* With this method, blocks keep their contents when the device goes. */
	assert_ok(pin_configure("method=register"));
	attach_device();
	run_load("device");
	ck_assert_uint_gt(device.bytes_ever, 0);
	ck_assert_uint_eq(device.bytes, 0);
}
END_TEST

START_TEST(with_mlock)
{
	load = &loads[_i];
	configure();
	run_load("mlock");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "load");
	bool can_lock_amply = can_lock(AMPLE, "with mlock, the loads that have no budget");

	printf("PIN_STRESS_SEED=%" PRIu64 "\n", stress_seed());
	tcase_set_timeout(tcase, seconds_per_run() + TIMEOUT_SECONDS);
	tcase_add_loop_test(tcase, on_a_device, 0, COUNT_OF(loads));
	for (int i = 0; i < COUNT_OF(loads); i++) {
		if (loads[i].step == any_step_or_new_device)
			continue;
		if (loads[i].budget ? can_lock(loads[i].budget, loads[i].name) : can_lock_amply)
			tcase_add_loop_test(tcase, with_mlock, i, i + 1);
	}
}
