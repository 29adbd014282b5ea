/* worker-counted.c - what a heap asks of a provider that counts calls and touches no page.
 *
 * The sizes are drawn afresh at every step.  The second half of a run counts as settled. */
#include "counted.h"

#include "tool/workloads/stamps.h"

#include <errno.h>
#include <math.h>
#include <pinalloc-plugin.h>
#include <pinalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLOTS = 200, ORDERS = 64, USUAL_STEPS = 40000 };

static _Atomic size_t calls, pinned, ever;

void *map_untouched(size_t size)
{
	void *base = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return base == MAP_FAILED ? NULL : base;
}

void require(bool has_succeeded)
{
	if (!has_succeeded) {
		fprintf(stderr, "%s\n", *pin_last_error() ? pin_last_error() : strerror(errno));
		exit(1);
	}
}

static int provide(void *unused, struct pin_range *range)
{
	(void)unused;
	range->base = map_untouched(range->length);
	if (!range->base)
		return ENOMEM;
	calls++;
	pinned += range->length;
	ever += range->length;
	return 0;
}

static int take_back(void *unused, struct pin_range *range)
{
	(void)unused;
	calls++;
	pinned -= range->length;
	return munmap(range->base, range->length) ? errno : 0;
}

static int accept_range(void *unused, struct pin_range *range)
{
	(void)unused;
	return range->length > MIB ? ENOTSUP : 0;
}

static const struct pin_plugin counter = { .abi = PIN_PLUGIN_ABI,
					   .size = sizeof(counter),
					   .name = "counter",
					   .allocate = provide,
					   .release = take_back,
					   .register_range = accept_range,
					   .unregister_range = accept_range };

/* The peer rounds up to a power of two and keeps what is freed, as PyTorch's host cache does. */
static bool is_peer;
static size_t cached[ORDERS];

static int order_of(size_t size)
{
	return ORDERS - __builtin_clzll(size - 1);
}

static struct slot {
	void *block;
	size_t size;
} slots[SLOTS];

static size_t live, most_live;
static struct tally {
	size_t allocations, most_pinned;
} tally;

static void empty(struct slot *slot)
{
	if (is_peer && slot->size)
		cached[order_of(slot->size)]++;
	CHECK_STAMP(slot->block);
	pin_free(slot->block);
	live -= slot->size;
	*slot = (struct slot){ 0 };
}

static void replace(struct slot *slot, double bytes)
{
	empty(slot);
	slot->size = (size_t)bytes;
	if (!is_peer)
		require((slot->block = pin_alloc(slot->size, NULL)));
	else if (cached[order_of(slot->size)] > 0)
		cached[order_of(slot->size)]--;
	else
		require(provide(NULL, &(struct pin_range){
					      .length = (size_t)1 << order_of(slot->size) }) == 0);
	if (slot->block)
		STAMP(slot->block, slot->size);
	live += slot->size;
	tally.allocations++;
	most_live = live > most_live ? live : most_live;
	tally.most_pinned = pinned > tally.most_pinned ? pinned : tally.most_pinned;
}

static double between(double low, double high)
{
	return low + drand48() * (high - low);
}

static void staging(long step)
{
	(void)step;
	replace(&slots[lrand48() % 64], exp2(between(16, 26)));
}

static void pair(long step)
{
	replace(&slots[step % 2], between(1, 256) * MIB);
}

static void batches(long step)
{
	static const double mebibytes[] = { 96, 12, 0.25 };
	struct slot *batch = &slots[step % 4 * 3];
	double factor = between(0.2, 1);

	for (int i = 0; i < 3; i++)
		empty(&batch[i]);
	for (int i = 0; i < 3; i++)
		replace(&batch[i], mebibytes[i] * factor * MIB);
}

static void phases(long step)
{
	long place = step % (4 + 4 + SLOTS);

	if (place == 0 || place == 4 || place == 8)
		for (int i = 0; i < SLOTS; i++)
			empty(&slots[i]);
	if (place < 8)
		replace(&slots[place], (place < 4 ? 77.0 : 154.0) * MIB);
	else
		replace(&slots[place - 8], between(1, 6) * MIB);
}

static void sawtooth(long step)
{
	double share = ((double)(step % 1000) + drand48()) / 1000;

	replace(slots, 4.0 * KIB + share * (40 * MIB - 4 * KIB));
}

static const struct {
	const char *name;
	void (*step)(long);
} workloads[] = { { "staging", staging },
		  { "pair", pair },
		  { "batches", batches },
		  { "phases", phases },
		  { "sawtooth", sawtooth } };

static void measure(void (*step)(long), long steps)
{
	for (long i = 0; i < steps / 2; i++)
		step(i);
	size_t calls_before = calls;

	tally = (struct tally){ 0 };
	for (long i = steps / 2; i < steps; i++)
		step(i);
	printf("calls %g\n", (double)(calls - calls_before) / (double)tally.allocations);
	printf("pinned %zu\nlive %zu\never %zu\n", tally.most_pinned, most_live, (size_t)ever);
}

/* STEPS and SEED in the environment vary a run. */
int main(int argc, char **argv)
{
	const char *name = argc > 2 ? argv[2] : "";
	const char *given = getenv("STEPS");
	long steps = given ? strtol(given, NULL, 10) : USUAL_STEPS;

	is_peer = argc > 1 && strcmp(argv[1], "pow2") == 0;
	srand48(strtol(getenv("SEED") ?: "1", NULL, 10));
	require(pin_attach_plugin(&counter, NULL) == 0);
	for (size_t i = 0; i < sizeof(workloads) / sizeof(workloads[0]); i++) {
		if (strcmp(name, workloads[i].name) == 0 && steps > 1) {
			measure(workloads[i].step, steps);
			return 0;
		}
	}
	if (!is_peer && measure_scaling(name))
		return 0;
	fprintf(stderr,
		"usage: %s pin|pow2 staging|pair|batches|phases|sawtooth\n"
		"       %s pin ranges|holds|regions|allocators|aligned|pieces\n",
		argv[0], argv[0]);
	return 2;
}
