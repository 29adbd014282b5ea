/* pressure.c - the program must keep running past the smallest size, the budget and the limits. */
#include "scenario.h"
#include "support/toy-plugin.h"

#include <limits.h>
#include <sys/resource.h>

#define BUDGET (4 * MIB)
#define WITH_BUDGET "PINALLOC_MAX=4M"

/* Returns how many bytes of `total` the replacement served itself. */
static size_t allocate_in_pieces(size_t total, size_t piece)
{
	size_t ours = 0;

	for (size_t bytes = 0; bytes < total; bytes += piece) {
		char *block = must_malloc(piece);

		block[0] = block[piece - 1] = 1;
		ours += is_ours(block) ? piece : 0;
	}
	return ours;
}

static void assert_one_warning(const char *remedy)
{
	ck_assert_msg(captured_warning_count() == 1, "warnings: \"%s\"", captured_warnings());
	ck_assert_contains(captured_warnings(), remedy);
}

static void small_requests_go_to_glibc(void)
{
	capture_warnings();
	for (size_t size = KIB - 2; size <= KIB + 1; size++) {
		void *blocks[] = { heap.malloc(size), heap.calloc(size, 1), heap.memalign(64, size),
				   heap.realloc(NULL, size) };

		for (int i = 0; i < COUNT_OF(blocks); i++) {
			ck_assert(blocks[i] && is_ours(blocks[i]) == (size >= KIB));
			heap.free(blocks[i]);
		}
	}
	ck_assert(!is_ours(must_malloc(KIB - 1))); /* although its size class is now cached */
	ck_assert_int_eq(captured_warning_count(), 0);
}

static void growing_past_the_smallest_size_pins(void)
{
	size_t size = 1;
	char *block = must_malloc(size);

	for (size_t wanted = 2; wanted < MIB; size = wanted, wanted += wanted / 8 + 1) {
		fill_pattern(block, size, size);
		block = heap.realloc(block, wanted);
		ck_assert(has_pattern(block, size, size));
		ck_assert_msg(is_ours(block) == (wanted >= 200 * KIB), "at %zu bytes", wanted);
	}
}

static void past_the_budget_goes_to_glibc(void)
{
	capture_warnings();
	ck_assert_uint_ge(allocate_in_pieces(4 * BUDGET, LARGE), BUDGET / 2);
	ck_assert_uint_lt(allocate_in_pieces(4 * BUDGET, 100), BUDGET / 2);
	ck_assert_uint_le(locked_bytes(), BUDGET);
	ck_assert_uint_gt(current_stats().downgrades_budget, 0);
	assert_one_warning("PINALLOC_MAX");
}

static void a_spent_budget_costs_no_system_calls(void)
{
	allocate_in_pieces(2 * BUDGET, 100);
	uint64_t calls = current_stats().kernel_calls;

	for (int round = 0; round < 100000; round++)
		heap.free(must_malloc(round % 100 ? 200 : LARGE));
	ck_assert_uint_lt(current_stats().kernel_calls - calls, 100);
}

static void freeing_brings_the_budget_back(void)
{
	char *first = must_malloc(3 * MIB);

	ck_assert(is_ours(first) && !is_ours(must_malloc(3 * MIB)));
	heap.free(first);
	assert_locked(must_malloc(3 * MIB), 3 * MIB);
}

/* Each small block that is freed makes room for one more. */
static void freed_small_blocks_are_used_again(void)
{
	enum { COUNT = 10000 };
	static char *blocks[COUNT];
	int ours = 0;

	for (int i = 0; i < COUNT; i++)
		blocks[i] = must_malloc(100);
	allocate_in_pieces(2 * BUDGET, 100);
	for (int i = 0; i < COUNT; i++)
		heap.free(blocks[i]);
	for (int i = 0; i < COUNT; i++)
		ours += is_ours(must_malloc(100));
	ck_assert_int_ge(ours, COUNT / 2);
}

static void realloc_within_the_budget_stays_pinned(void)
{
	capture_warnings();
	assert_locked(heap.realloc(must_malloc(7 * MIB / 4), 2 * MIB), 2 * MIB);
	ck_assert_str_eq(captured_warnings(), "");
}

/* With no memlock, nothing is faulted in, so the whole budget can be asked for. */
static void the_default_budget_is_half(void)
{
	size_t memory = current_stats().budget_bytes / 90 * 100;

	limit_memlock(0);
	ck_assert(is_ours(must_malloc(memory / 100 * 45)));
	ck_assert(!is_ours(must_malloc(memory / 100 * 10)));
}

static void assert_untouched_calloc(size_t size, pin_state_t state)
{
	char *block = heap.calloc(size, 1);

	ck_assert_ptr_nonnull(block);
	ck_assert_int_eq(pin_state(block), state);
	ck_assert_int_eq(block[size / 2]++, 0);
	ck_assert_uint_lt(resident_bytes(block, size), size / 8);
}

static void a_huge_calloc_is_not_faulted_in(void)
{
	assert_untouched_calloc(512 * MIB, PIN_STATE_UNKNOWN);
	ck_assert_uint_lt(status_bytes("VmHWM"), 64 * MIB);
}

static void past_memlock_is_ours_and_pageable(void)
{
	limit_memlock(USERS_LIMIT);
	capture_warnings();
	assert_locked(must_malloc(MIB), MIB);
	assert_untouched_calloc(64 * MIB, PIN_STATE_PAGEABLE);
	ck_assert_uint_eq(allocate_in_pieces(16 * MIB, KIB), 16 * MIB);
	char *last = must_malloc(KIB);

	ck_assert(pin_state(last) == PIN_STATE_PAGEABLE && !kernel_has_locked(last, 1));
	ck_assert_uint_gt(locked_bytes(), USERS_LIMIT / 2);
	ck_assert_uint_gt(current_stats().downgrades_memlock, 0);
	assert_one_warning("ulimit -l");
}

static void allocate_in_handler(pin_severity_t severity, const char *message, void *copy)
{
	(void)severity;
	exercise_heap();
	*(char **)copy = strdup(message);
}

static void the_warning_handler_may_allocate(void)
{
	static char *message;

	limit_memlock(0);
	pin_set_handler(allocate_in_handler, &message);
	allocate_in_pieces(4 * MIB, KIB);
	ck_assert_ptr_nonnull(message);
}

static void *allocate_while_cancelled(void *unused)
{
	(void)unused;
	pthread_cancel(pthread_self());
	allocate_in_pieces(4 * MIB, KIB);
	return must_malloc(64 * MIB);
}

/* The way past the limit reads files and prints, with calls that are cancellation points. */
static void malloc_is_no_cancellation_point(void)
{
	limit_memlock(MIB);
	ck_assert(is_ours(join_thread(start_thread(allocate_while_cancelled, NULL))));
}

static void *allocate_past_the_limit(void *unused)
{
	(void)unused;
	return must_malloc(64 * MIB);
}

static void the_smallest_stack_is_enough(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	limit_memlock(MIB);
	pthread_attr_init(&attributes);
	ck_assert_int_eq(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN), 0);
	ck_assert_int_eq(pthread_create(&thread, &attributes, allocate_past_the_limit, NULL), 0);
	ck_assert(is_ours(join_thread(thread)));
}

static void assert_refused(size_t size)
{
	char *block = must_malloc(100);
	void *aligned;

	fill_pattern(block, 100, 1);
	errno = 0;
	ck_require(!heap.malloc(size) && errno == ENOMEM, "malloc");
	ck_assert(!heap.calloc(1, size) && !heap.realloc(block, size));
	ck_assert_int_eq(heap.posix_memalign(&aligned, 64, size), ENOMEM);
	ck_assert(has_pattern(block, 100, 1));
}

/* Check cannot report while the heap is full, so the blocks form a list that is freed first. */
static void assert_small_blocks_run_out(size_t limit)
{
	void **list = NULL;
	size_t bytes = 0;

	for (void **block; (block = heap.malloc(KIB)) && pin_state(block) == PIN_STATE_LOCKED;) {
		*block = list;
		list = block;
	}
	int error = errno;

	for (void **next; list; list = next, bytes += KIB) {
		next = *list;
		heap.free(list);
	}
	ck_assert_int_eq(error, ENOMEM);
	ck_assert(bytes > limit / 4 * 3 && bytes <= limit);
	assert_locked(must_malloc(limit / 2), limit / 2);
}

static void strict_fails_past_the_budget(void)
{
	assert_refused(2 * BUDGET);
	assert_small_blocks_run_out(BUDGET);
}

/* Each release outlasts the patience of a malloc that is not strict, and all together that of one
 * that is. */
static void strict_waits_while_memory_comes_back(void)
{
	static struct toy toy;
	void *blocks[8];

	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	for (int i = 0; i < COUNT_OF(blocks); i++)
		blocks[i] = must_alloc(4 * MIB, NULL);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		pin_free(blocks[i]);
	toy.release.delay_us = toy.unregister_range.delay_us = 400 * 1000;
	ck_assert(is_ours(must_malloc(36 * MIB)));
	toy.release.delay_us = toy.unregister_range.delay_us = 0;
}

static void strict_fails_past_memlock(void)
{
	limit_memlock(USERS_LIMIT);
	assert_refused(2 * USERS_LIMIT);
	assert_small_blocks_run_out(USERS_LIMIT / 4 * 3);
}

/* Another block after each step keeps the buffer from simply growing in place.  glibc moves a
 * large block without copying it, so only moves from or to our heap count. */
static void realloc_is_linear(void)
{
	const size_t step = 1000;
	size_t size = step;
	size_t moved = 0;

	for (char *buffer = must_malloc(size); size < 24 * MIB; size += step) {
		bool was_ours = is_ours(buffer);
		char *grown = heap.realloc(buffer, size + step);

		ck_require(grown, "no room for %zu bytes", size);
		moved += grown != buffer && (was_ours || is_ours(grown)) ? size : 0;
		buffer = grown;
		must_malloc(size % (64 * step) ? 16 : 70 * KIB);
	}
	ck_assert_uint_le(moved, 5 * size);
}

static void realloc_is_linear_past_memlock(void)
{
	limit_memlock(0);
	realloc_is_linear();
}

static void realloc_is_linear_past_the_budget(void)
{
	realloc_is_linear();
	ck_assert_uint_gt(current_stats().downgrades_budget, 0);
}

static void leave_address_space(size_t bytes)
{
	struct rlimit limit;

	ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
	limit.rlim_cur = status_bytes("VmSize") + bytes;
	ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

static void idle_regions_yield_to_small_requests(void)
{
	limit_memlock(0);
	heap.free(must_malloc(50 * MIB));
	leave_address_space(MIB);
	ck_assert(!is_ours(must_malloc(9 * MIB)));
}

static void idle_regions_yield_address_space(void)
{
	limit_memlock(0);
	leave_address_space(100 * MIB);
	for (size_t size = 50 * MIB; size <= 90 * MIB; size += 10 * MIB)
		heap.free(must_malloc(size));
	errno = 0;
	ck_require(!heap.malloc(200 * MIB) && errno == ENOMEM, "errno is %d", errno);
	exercise_heap();
}

static void pinned_blocks_share_the_budget(void)
{
	char *pinned = must_alloc(3 * MIB, NULL);

	for (int i = 0; i < 3; i++)
		ck_assert(!is_ours(must_malloc(2 * MIB)));
	pin_free(pinned);
	pin_trim();
	await(is_ours(must_malloc(2 * MIB))); /* a refusal stands for a moment */
}

/* glibc maps a block of this size by itself, and unmaps it when it is freed. */
static void glibcs_blocks_can_be_freed_after_work(void)
{
	static struct toy toy;
	atomic_bool is_done = false;
	char *held = must_malloc(64 * MIB);
	char *unheld = must_malloc(64 * MIB);

	ck_assert(!is_ours(held) && !is_ours(unheld));
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	pin_free_after(held, "toy", (uintptr_t)&is_done);
	pin_free_after(unheld, "cuda", 0);
	ck_assert(!is_mapped(unheld + 32 * MIB));
	pin_trim();
	ck_assert(is_mapped(held + 32 * MIB));
	is_done = true;
	pin_free_after(must_malloc(64 * MIB), "toy", (uintptr_t)&is_done);
	ck_assert(!is_mapped(held + 32 * MIB));
	assert_ok(pin_wait_holds());
	assert_ok(pin_detach_plugin("toy"));
}

#define QUIET "PINALLOC_QUIET=1 "
#define STRICT "PINALLOC_STRICT=1 "

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(small_requests_go_to_glibc, .settings = STRICT "PINALLOC_MIN_SIZE=1k"),
		SCENARIO(growing_past_the_smallest_size_pins, .settings = "PINALLOC_MIN_SIZE=200k"),
		SCENARIO(past_the_budget_goes_to_glibc, .settings = WITH_BUDGET),
		SCENARIO(a_spent_budget_costs_no_system_calls, .settings = QUIET WITH_BUDGET),
		SCENARIO(freeing_brings_the_budget_back, .settings = QUIET WITH_BUDGET),
		SCENARIO(pinned_blocks_share_the_budget, .settings = QUIET WITH_BUDGET),
		SCENARIO(glibcs_blocks_can_be_freed_after_work, .settings = QUIET WITH_BUDGET),
		SCENARIO(freed_small_blocks_are_used_again, .settings = QUIET WITH_BUDGET),
		SCENARIO(realloc_within_the_budget_stays_pinned, .settings = WITH_BUDGET),
		SCENARIO(the_default_budget_is_half, .settings = QUIET),
		SCENARIO(a_huge_calloc_is_not_faulted_in, .settings = QUIET WITH_BUDGET),
		SCENARIO(past_memlock_is_ours_and_pageable),
		SCENARIO(the_warning_handler_may_allocate),
		SCENARIO(malloc_is_no_cancellation_point),
		SCENARIO(the_smallest_stack_is_enough),
		SCENARIO(strict_fails_past_the_budget, .settings = STRICT WITH_BUDGET),
		SCENARIO(strict_waits_while_memory_comes_back,
			 .settings = STRICT "PINALLOC_MAX=40M PINALLOC_CACHE_MAX=100%"),
		SCENARIO(strict_fails_past_memlock, .settings = STRICT),
		SCENARIO(realloc_is_linear, .settings = QUIET),
		SCENARIO(realloc_is_linear_past_memlock, .settings = QUIET),
		SCENARIO(realloc_is_linear_past_the_budget, .settings = QUIET WITH_BUDGET),
		SCENARIO(idle_regions_yield_to_small_requests,
			 .settings = QUIET "PINALLOC_MIN_SIZE=10M"),
		SCENARIO(idle_regions_yield_address_space, .settings = QUIET "PINALLOC_MAX=65M"),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
