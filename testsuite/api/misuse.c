/* misuse.c - every kind of bad free aborts with its own message.
 *
 * Each misuse runs from start to end in a child, so that no block in it is an inherited one. */
#include "support/helpers.h"

#include <stdatomic.h>
#include <stdio.h>

static const size_t sizes[] = { 32, 1000, 32 * KIB, 200 * KIB };

/* The calls that take a live block. */
static void call_realloc(void *block)
{
	pin_realloc(block, 100, NULL);
}

static void call_usable_size(void *block)
{
	pin_usable_size(block);
}

static void (*const calls[])(void *) = { pin_free, call_realloc, call_usable_size };

static size_t size;
static void (*call)(void *);

static void free_twice(void *arg)
{
	char *block = must_alloc(size, arg);

	pin_free(block);
	call(block);
}

static void free_twice_with_many_frees_between(void *arg)
{
	static void *blocks[2000];
	int count = size < KIB ? COUNT_OF(blocks) : 16;

	/* Every other block stays, so that no slab or neighbour disappears. */
	alloc_many(blocks, count, size, arg);
	for (int i = 0; i < count; i += 2)
		pin_free(blocks[i]);
	call(blocks[2]);
}

static void *free_on_thread(void *block)
{
	pin_free(block);
	return NULL;
}

static void free_on_two_threads(void *arg)
{
	void *blocks[3];

	alloc_many(blocks, COUNT_OF(blocks), size, arg);
	join_thread(start_thread(free_on_thread, blocks[1]));
	call(blocks[1]);
}

static void free_twice_after_neighbours(void *arg)
{
	void *blocks[4];

	assert_ok(pin_reserve(MIB, arg));
	alloc_many(blocks, COUNT_OF(blocks), size, arg);
	free_many(blocks, 3);
	call(blocks[1]);
}

static void free_held_twice(void *arg)
{
	static atomic_bool never;
	char *block = must_alloc(size, arg);

	assert_ok(pin_hold(block, flag_is_set, &never));
	pin_free(block);
	call(block);
}

static void free_after_destroy(void *arg)
{
	pin_allocator_t *allocator = must_succeed(pin_init_allocator(0, NULL));
	char *block = must_alloc(size, allocator);

	must_alloc(size, arg);
	pin_destroy_allocator(allocator);
	call(block);
}

static void free_after_realloc_moved(void *arg)
{
	char *block = must_alloc(size, arg);

	must_alloc(size, arg);
	must_succeed(pin_realloc(block, 2 * MIB, NULL));
	call(block);
}

static void free_pageable_twice(void *arg)
{
	(void)arg;
	free_twice(NEW_ALLOCATOR({ PIN_ATK_PINNED, false }, { PIN_ATK_POOL_SIZE, MIB }));
}

static void free_second_byte(void *arg)
{
	call(must_alloc(size, arg) + 1);
}

static void free_middle(void *arg)
{
	call(must_alloc(size, arg) + size / 2);
}

static void free_last_byte(void *arg)
{
	call(must_alloc(size, arg) + size - 1);
}

static void free_stack(void *arg)
{
	_Alignas(16) char local[16] = "";

	must_alloc(size, arg);
	call(local);
}

static void free_malloc_block_first(void *arg)
{
	(void)arg;
	call(malloc(size));
}

static void free_wild_pointer(void *arg)
{
	call(must_alloc(size, arg) + ((size_t)1 << 62));
}

static void free_registered_range(void *arg)
{
	char *pages = map_pages(1);

	(void)arg;
	assert_ok(pin_register(pages, 100));
	call(pages);
}

static void free_after_trim(void *arg)
{
	char *block = must_alloc(size, arg);

	pin_free(block);
	pin_trim();
	call(block);
}

static const struct {
	void (*action)(void *);
	const char *message;
} misuses[] = {
	{ free_twice, "double free" },
	{ free_twice_with_many_frees_between, "double free" },
	{ free_on_two_threads, "double free" },
	{ free_twice_after_neighbours, "double free" },
	{ free_held_twice, "double free" },
	{ free_after_destroy, "double free" },
	{ free_after_realloc_moved, "double free" },
	{ free_pageable_twice, "double free" },
	{ free_second_byte, "interior pointer" },
	{ free_middle, "interior pointer" },
	{ free_last_byte, "interior pointer" },
	{ free_stack, "foreign pointer" },
	{ free_malloc_block_first, "foreign pointer" },
	{ free_wild_pointer, "foreign pointer" },
	{ free_registered_range, "foreign pointer" },
	{ free_after_trim, "foreign pointer" },
};

START_TEST(misuse_aborts_with_its_message)
{
	for (int s = 0; s < COUNT_OF(sizes); s++) {
		for (int c = 0; c < COUNT_OF(calls); c++) {
			size = sizes[s];
			call = calls[c];
			assert_aborts(misuses[_i].action, NULL, misuses[_i].message);
		}
	}
}
END_TEST

static void free_foreign(void *arg)
{
	pin_free(&arg);
}

START_TEST(quiet_does_not_hide_a_fatal_error)
{
	setenv("PINALLOC_QUIET", "1", 1);
	assert_aborts(free_foreign, NULL, "pinalloc: ");
}
END_TEST

static void allocate_and_report(pin_severity_t severity, const char *message, void *arg)
{
	pin_free(must_alloc(100 * KIB, NULL));
	pin_trim();
	fprintf(stderr, "%s got a %s: %s\n", (const char *)arg,
		severity == PIN_SEVERITY_FATAL ? "fatal error" : "warning", message);
}

START_TEST(handler_runs_under_no_lock_and_then_the_process_aborts)
{
	size = sizes[_i];
	call = pin_free;
	pin_set_handler(allocate_and_report, "the handler");
	assert_aborts(free_twice, NULL, "the handler got a fatal error: ");
	assert_aborts(free_middle, NULL, "the handler got a fatal error: ");
	pin_set_handler(NULL, NULL);
	assert_aborts(free_twice, NULL, "pinalloc: ");
}
END_TEST

/* As a late DMA would, behind the back of any sanitizer. */
__attribute__((no_sanitize("address"))) static void scribble(volatile char *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bytes[i] = -1;
}

START_TEST(writes_to_freed_memory_cannot_corrupt_the_heap)
{
	void *blocks[8];

	assert_ok(pin_reserve(2 * MIB, NULL));
	for (int round = 0; round < 3; round++) {
		alloc_many(blocks, COUNT_OF(blocks), sizes[_i], NULL);
		pin_info_t info = query_block(blocks[0]);

		free_many(blocks, COUNT_OF(blocks) / 2);
		scribble(info.region, info.region_size);
		free_many(blocks + COUNT_OF(blocks) / 2, COUNT_OF(blocks) / 2);
	}
	assert_nothing_left();
}
END_TEST

static void allocate_from(void *allocator)
{
	pin_alloc(64, allocator);
}

static void destroy(void *allocator)
{
	pin_destroy_allocator(allocator);
}

START_TEST(destroyed_allocator_cannot_be_used)
{
	pin_allocator_t *allocator = must_succeed(pin_init_allocator(0, NULL));

	use_small_blocks();
	pin_destroy_allocator(allocator);
	assert_aborts(allocate_from, allocator, "has been destroyed");
	assert_aborts(destroy, allocator, "has been destroyed");
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "misuse"))
		return;
	TCase *tcase = add_case(suite, "misuse");

	tcase_add_loop_test(tcase, misuse_aborts_with_its_message, 0, COUNT_OF(misuses));
	tcase_add_test(tcase, quiet_does_not_hide_a_fatal_error);
	tcase_add_test(tcase, destroyed_allocator_cannot_be_used);
	tcase_add_loop_test(tcase, handler_runs_under_no_lock_and_then_the_process_aborts, 0,
			    COUNT_OF(sizes));
	tcase_add_loop_test(tcase, writes_to_freed_memory_cannot_corrupt_the_heap, 0,
			    COUNT_OF(sizes));
}
