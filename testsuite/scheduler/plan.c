/* plan.c - draw a plan, and turn it into settings. */
#include "plan.h"

#include "scheduler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct plan plan;

static bool one_in(uint64_t count)
{
	return roll(count) == 0;
}

static void choose_mixed_load(void)
{
	size_t tight = 256 * PIN_KIB << roll(7);

	plan.largest_block = one_in(2) ? 64 * PIN_KIB : 3 * PIN_MIB;
	plan.mailboxes = 4;
	plan.budget = one_in(3) ? tight : SIZE_MAX;
	plan.memlock_limit = one_in(4) ? tight : SIZE_MAX;
	plan.has_membarrier = !one_in(8);
	plan.provider = (enum provider)roll(3);
	plan.failure_percent = one_in(2) ? 0 : 1U << roll(6);
	plan.stalls = one_in(3) ? 4 : 0;
	plan.is_on_use = one_in(4);
	plan.is_strict = one_in(6);
	plan.has_timed_decay = one_in(3);
	plan.has_cache_cap = one_in(6);
	plan.is_traced = one_in(32);
}

/* Blocks of these sizes leave no gap that another cannot use, so what fits is a matter of sums. */
static void choose_fitting_load(void)
{
	plan.fitting_size = one_in(2) ? PIN_MIB : (size_t)512 << roll(4);
	plan.mailboxes = 1 + (int)roll(8);
	size_t limit = pin_round_up(plan.fitting_size * (size_t)(plan.workers + plan.mailboxes),
				    (size_t)getpagesize());

	plan.provider = one_in(2) ? NO_PROVIDER : PROVIDER_REGISTERS;
	plan.has_slow_releases = one_in(2);
	plan.budget = plan.provider || one_in(2) ? limit : SIZE_MAX;
	plan.memlock_limit = plan.budget == SIZE_MAX ? limit : SIZE_MAX;
	plan.has_membarrier = true;
	plan.is_strict = true;
}

void choose_plan(uint64_t seed)
{
	scheduler_seed(seed);
	plan.workers = 2 + (int)roll(MOST_WORKERS - 1);
	plan.steps = 10 + (int)roll(50);
	plan.has_helper = !one_in(8);
	if (one_in(3))
		choose_fitting_load();
	else
		choose_mixed_load();
}

static void clear_settings(void)
{
	for (char **entry = environ; *entry; entry++)
		if (strncmp(*entry, "PINALLOC_", strlen("PINALLOC_")) == 0)
			*entry = "UNUSED=";
}

void export_settings(void)
{
	char text[32];

	clear_settings();
	setenv("PINALLOC_PLUGINS", "none", true);
	setenv("PINALLOC_STRICT", plan.is_strict ? "on" : "off", true);
	setenv("PINALLOC_THREADS", plan.has_helper ? "on" : "off", true);
	if (plan.has_timed_decay)
		setenv("PINALLOC_DECAY", "1ms", true);
	if (plan.has_cache_cap)
		setenv("PINALLOC_CACHE_MAX", "1M", true);
	if (plan.is_on_use)
		setenv("PINALLOC_MIN_SIZE", "64k", true);

	/* Always, as the default depends on the machine. */
	snprintf(text, sizeof(text), "%zu", pin_min(plan.budget, PIN_GIB));
	setenv("PINALLOC_MAX", text, true);
	if (plan.is_traced) {
		snprintf(text, sizeof(text), "/proc/self/fd/%d", memfd_create("trace", 0));
		setenv("PINALLOC_TRACE", text, true);
	}
}

void print_plan(void)
{
	static const char *const providers[] = { "mlock", "a provider that registers",
						 "a provider that allocates" };

	printf("%d workers, %d steps each; %s, %u%% of plugin calls fail%s%s\n", plan.workers,
	       plan.steps, providers[plan.provider], plan.failure_percent,
	       plan.is_on_use ? "; malloc pins on use" : "",
	       plan.has_membarrier ? "" : "; no membarrier");
	if (plan.memlock_limit != SIZE_MAX)
		printf("the memlock limit is %zu\n", plan.memlock_limit);
	if (plan.fitting_size)
		printf("all blocks have %zu bytes, and fit\n", plan.fitting_size);
	for (char **entry = environ; *entry; entry++)
		if (strncmp(*entry, "PINALLOC_", strlen("PINALLOC_")) == 0)
			printf("%s\n", *entry);
	fflush(stdout);
}
