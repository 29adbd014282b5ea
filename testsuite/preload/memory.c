/* memory.c - under either replacement, a program has in memory about what it has with glibc. */
#include "scenario.h"
#include "support/plugin-helpers.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static struct toy toy;

/* gVisor brings in pages around the one that is touched, and all those that are locked. */
static bool counts_pages(const char *what)
{
	return is_linux_itself(what);
}

static size_t count_mappings(void)
{
	FILE *maps = must_succeed(fopen("/proc/thread-self/maps", "r"));
	size_t count = 0;

	for (int letter; (letter = getc(maps)) != EOF;)
		count += letter == '\n';
	fclose(maps);
	return count;
}

static void untouched_pages_cost_nothing(void)
{
	if (!counts_pages(__func__))
		return;
	size_t before = status_bytes("RssAnon");
	char *table = must_succeed(heap.calloc(256, MIB));
	char *window = must_malloc(128 * MIB);

	/* One in each huge page. */
	for (size_t offset = 0; offset < 128 * MIB; offset += 2 * MIB)
		table[offset] = window[offset] = 1;
	ck_assert_uint_le(status_bytes("RssAnon") - before, 128 * page_size() + 4 * MIB);
}

static void a_page_is_locked_from_its_first_touch(void)
{
	char *block = must_succeed(heap.valloc(4 * MIB));

	ck_assert_int_eq(pin_state(block), PIN_STATE_LOCKED);
	ck_assert(kernel_has_locked(block, 4 * MIB));
	if (!counts_pages(__func__))
		return;
	ck_assert_uint_eq(resident_bytes(block, 4 * MIB), 0);
	memset(block, 1, MIB);
	ck_assert_uint_eq(resident_bytes(block, 4 * MIB), MIB);
	assert_locked(must_alloc(MIB, NULL), MIB);
}

static void mlockall_brings_the_blocks_in(void)
{
	char *block = must_succeed(heap.valloc(2 * MIB));

	if (runs_if(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, __func__, "room for mlockall")) {
		ck_assert_uint_eq(resident_bytes(block, 2 * MIB), 2 * MIB);
		ck_assert_uint_eq(resident_bytes(must_succeed(heap.valloc(3 * MIB)), 3 * MIB),
				  3 * MIB);
	}
}

static void a_sparse_calloc_stays_sparse_in_used_pages(void)
{
	enum { SIZE = 24 * MIB };

	if (!counts_pages(__func__))
		return;
	for (int round = 0; round < 4; round++) {
		char *block = must_succeed(heap.calloc(1, SIZE));

		ck_assert_uint_le(resident_bytes(block, SIZE), MIB);
		ck_assert(block[SIZE / 2] == 0 && block[0] == 0 && block[SIZE - 1] == 0);
		block[0] = block[SIZE / 2] = block[SIZE - 1] = 1;
		heap.free(block);
	}
}

static void a_dense_block_leaves_no_pages_to_a_sparse_one(void)
{
	if (!counts_pages(__func__))
		return;
	for (int round = 0; round < 3; round++) {
		heap.free(memset(must_malloc(40 * MIB), 1, 40 * MIB));
		ck_assert_uint_le(resident_bytes(must_succeed(heap.calloc(40, MIB)), 40 * MIB),
				  MIB);
	}
}

static void a_sparse_block_stays_so_when_it_moves(void)
{
	enum { SIZE = 900 * KIB };
	char *blocks[40];

	if (!counts_pages(__func__))
		return;
	size_t before = status_bytes("RssAnon");

	for (int i = 0; i < COUNT_OF(blocks); i++)
		fill_pattern((blocks[i] = must_succeed(heap.calloc(1, SIZE))) + i * 5000L, 99, 1);
	for (int i = 0; i < COUNT_OF(blocks); i++) {
		char *block = must_succeed(heap.realloc(blocks[i], 3 * MIB));

		ck_assert(is_zeroed(block, i * 5000UL) && has_pattern(block + i * 5000L, 99, 1));
		ck_assert(is_zeroed(block + i * 5000L + 99, SIZE - i * 5000UL - 99));
	}
	ck_assert_uint_le(status_bytes("RssAnon"), before + 4 * MIB);
}

static void discarding_goes_on_after_the_limit_has_fallen(void)
{
	char *block = must_succeed(heap.valloc(4 * MIB));

	limit_memlock(MIB);
	for (size_t at = 0; at < 4 * MIB; at += MIB) {
		fill_pattern(block + at, MIB, 1);
		ck_assert(madvise(block + at, MIB, MADV_DONTNEED) == 0 &&
			  is_zeroed(block + at, MIB));
	}
}

/* As Python's os.read does. */
static void blocks_that_shrink_from_a_bound_share_pages(void)
{
	static char *kept[2000];
	size_t mappings = count_mappings();

	for (int i = 0; i < COUNT_OF(kept); i++) {
		char *block = must_malloc(16 * MIB);

		fill_pattern(block, 100, (uint64_t)i);
		kept[i] = must_succeed(heap.realloc(block, 100));
	}
	ck_assert_uint_le(count_mappings(), mappings + 50);
	ck_assert_uint_le(current_stats().metadata_bytes, 4 * MIB);
	for (int i = 0; i < COUNT_OF(kept); i++)
		ck_require(has_pattern(kept[i], 100, (uint64_t)i), "block %d has changed", i);
}

static void trimming_frees_the_pages_between_blocks(void)
{
	static char *blocks[500];

	if (!counts_pages(__func__))
		return;
	size_t before = status_bytes("RssAnon");

	for (int i = 0; i < COUNT_OF(blocks); i++)
		fill_pattern(blocks[i] = must_malloc(200 * KIB), 200 * KIB, (uint64_t)i);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		if (i % 50)
			heap.free(blocks[i]);
	ck_assert_int_eq(malloc_trim(0), 1);
	ck_assert_uint_le(status_bytes("RssAnon"), before + 6 * MIB);
	for (int i = 0; i < COUNT_OF(blocks); i += 50)
		ck_assert(has_pattern(blocks[i], 200 * KIB, (uint64_t)i));
}

static void trimming_does_so_past_memlock(void)
{
	limit_memlock(MIB);
	trimming_frees_the_pages_between_blocks();
}

static char *filled(size_t size)
{
	return memset(must_malloc(size), 1, size);
}

static void idle_pages_serve_blocks_of_other_sizes(void)
{
	heap.free(filled(12 * MIB));
	char *whole = filled(12 * MIB);

	heap.free(whole);
	char *first = must_malloc(3 * MIB);
	char *second = must_succeed(heap.calloc(5, MIB));

	ck_assert(first == whole && second == whole + 3 * MIB);
	ck_assert_uint_eq(query_block(first).region_size, 3 * MIB);
	ck_assert_uint_eq(resident_bytes(first, 3 * MIB), 3 * MIB);
	ck_assert(is_zeroed(second, 5 * MIB));
	memset(second, 1, 5 * MIB);
	heap.free(first);
	heap.free(second);
	ck_assert_ptr_eq(must_malloc(11 * MIB), whole);
	ck_assert_uint_eq(resident_bytes(whole, 11 * MIB), 11 * MIB);
	heap.free(whole);
	malloc_trim(0);
	ck_assert(current_stats().regions == 0 && !is_mapped(whole) &&
		  !is_mapped(whole + 11 * MIB));
}

static void idle_pages_go_as_the_live_ones_do(void)
{
	char *blocks[100];

	for (int i = 0; i < COUNT_OF(blocks); i++)
		blocks[i] = must_malloc(8 * MIB);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		heap.free(blocks[i]);
	ck_assert_uint_le(current_stats().pageable_bytes, 64 * MIB);
}

static void use_many_sizes(void)
{
	for (size_t size = 4 * KIB; size <= 4 * MIB; size *= 2) {
		char *block = memset(must_malloc(size), 0, size);

		if (!is_on_use())
			ck_assert(pin_state(block) != PIN_STATE_LOCKED ||
				  kernel_has_locked(block, size));
		heap.free(block);
	}
}

static void a_file_mapped_over_a_block_keeps_its_data(void)
{
	static char data[2 * MIB];
	int fd = fileno(must_succeed(tmpfile()));

	ck_assert_int_eq(ftruncate(fd, sizeof(data)), 0);
	for (size_t size = is_on_use() ? MIB : page_size(); size <= sizeof(data); size *= 2) {
		char *block = must_succeed(heap.valloc(size));

		ck_assert_ptr_eq(
			mmap(block, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
			block);
		fill_pattern(block, size, size);
		heap.free(block);
		use_many_sizes();
		ck_assert_int_eq(pread(fd, data, size, 0), size);
		ck_assert(has_pattern(data, size, size));
	}
}

static void pages_mapped_over_a_block_are_not_called_locked(void)
{
	char *neighbour = must_malloc(64 * KIB);
	char *block = must_succeed(heap.valloc(256 * KIB));

	ck_assert_ptr_eq(mmap(block, 256 * KIB, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 block);
	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_int_eq(munlockall(), 0);
	ck_assert(!kernel_has_locked(block, 1) && madvise(block, 256 * KIB, MADV_DONTNEED) == 0);
	ck_assert(pin_state(neighbour) == PIN_STATE_LOCKED && kernel_has_locked(neighbour, 1));
	heap.free(block);
	ck_assert_ptr_eq(heap.valloc(256 * KIB), block);
	ck_assert(pin_state(block) == PIN_STATE_LOCKED && kernel_has_locked(block, 256 * KIB));
	ck_assert(mmap(block, KIB, PROT_READ, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED);
	ck_assert_int_eq(pin_state(block), PIN_STATE_LOCKED);
	use_many_sizes();
}

static void a_file_keeps_its_data_where_a_driver_has_the_heap(void)
{
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	assert_ok(pin_wait_registered());
	a_file_mapped_over_a_block_keeps_its_data();
}

static void *discard_and_exit(void *main_thread)
{
	char *block = must_succeed(heap.valloc(MIB));

	pthread_join(*(pthread_t *)main_thread, NULL);
	fill_pattern(block, MIB, 1);
	_exit(mprotect(block, page_size(), PROT_READ) != 0 ||
	      madvise(block, MIB, MADV_DONTNEED) != 0 || !is_zeroed(block, MIB));
}

/* With a driver, the pages are cleared where they are. */
static void leave_main_thread(void *with_driver)
{
	static pthread_t main_thread;

	main_thread = pthread_self();
	if (with_driver)
		assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	start_thread(discard_and_exit, &main_thread);
	pthread_exit(NULL);
}

static void discarding_works_after_main_has_exited(void)
{
	in_child(leave_main_thread, NULL);
	in_child(leave_main_thread, &toy);
}

static void *print_stats_while_cancelled(void *went_on)
{
	pthread_cancel(pthread_self());
	malloc_stats();
	*(bool *)went_on = true;
	return NULL;
}

static void print_stats(void)
{
	bool went_on = false;

	join_thread(start_thread(print_stats_while_cancelled, &went_on));
	ck_assert(went_on);
}

static void malloc_stats_is_no_cancellation_point(void)
{
	ck_assert_contains(stderr_of(print_stats), "max mmap bytes");
}

static void fill_the_heap_and_ask_by_name(void)
{
	char *blocks[12];

	capture_warnings();
	for (int i = 0; i < COUNT_OF(blocks); i++)
		fill_pattern(blocks[i] = must_malloc(LARGE), LARGE, (uint64_t)i);
	assert_locked(must_alloc(6 * MIB, NULL), 6 * MIB);
	ck_assert_contains(captured_warnings(), "heap is");
	for (int i = 0; i < COUNT_OF(blocks); i++) {
		ck_assert(has_pattern(blocks[i], LARGE, (uint64_t)i));
		ck_assert((pin_state(blocks[i]) == PIN_STATE_LOCKED) ==
			  kernel_has_locked(blocks[i], LARGE));
	}
}

static void pin_alloc_comes_before_the_heap_under_memlock(void)
{
	limit_memlock(USERS_LIMIT);
	fill_the_heap_and_ask_by_name();
}

static void pin_alloc_comes_before_the_heap_under_the_budget(void)
{
	fill_the_heap_and_ask_by_name();
}

/* No page of the blocks is ever touched, unless the check fails. */
static void a_driver_gets_no_heap_that_memory_cannot_hold(void)
{
	size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * page_size();
	char *blocks[3];

	if (!counts_pages(__func__) ||
	    !runs_if(memory < 128 * GIB, __func__, "a machine with under 128 GiB"))
		return;
	limit_memlock(0);
	toy.extra_offer = PIN_OFFER_HEAP_ON_REQUEST;
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS | TOY_ONLY_COUNTS));
	for (int i = 0; i < COUNT_OF(blocks); i++) {
		blocks[i] = heap.malloc(memory / 5 * 2);
		if (!runs_if(blocks[i] && is_ours(blocks[i]), __func__, "overcommitted memory"))
			return;
	}
	assert_error(pin_wait_registered(), ENOMEM, "untouched pages");
	ck_assert_int_eq(toy.register_range.calls, 0);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		heap.free(blocks[i]);
	char *block = must_malloc(MIB);

	assert_ok(pin_wait_registered());
	ck_assert_int_eq(pin_state(block), PIN_STATE_DEVICE);
}

#define QUIET "PINALLOC_QUIET=1 "

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		UNDER_BOTH(untouched_pages_cost_nothing, .settings = QUIET),
		SCENARIO(a_page_is_locked_from_its_first_touch),
		SCENARIO(mlockall_brings_the_blocks_in),
		UNDER_BOTH(a_sparse_calloc_stays_sparse_in_used_pages, .settings = QUIET),
		UNDER_BOTH(a_dense_block_leaves_no_pages_to_a_sparse_one, .settings = QUIET),
		UNDER_BOTH(a_sparse_block_stays_so_when_it_moves, .settings = QUIET),
		SCENARIO(discarding_goes_on_after_the_limit_has_fallen, .settings = QUIET),
		SCENARIO(a_file_keeps_its_data_where_a_driver_has_the_heap, .settings = QUIET),
		UNDER_BOTH(blocks_that_shrink_from_a_bound_share_pages, .settings = QUIET),
		UNDER_BOTH(trimming_frees_the_pages_between_blocks, .settings = QUIET),
		SCENARIO(trimming_does_so_past_memlock, .settings = QUIET),
		SCENARIO(idle_pages_serve_blocks_of_other_sizes, .is_on_use = true),
		SCENARIO(idle_pages_go_as_the_live_ones_do, .is_on_use = true),
		UNDER_BOTH(a_file_mapped_over_a_block_keeps_its_data, .settings = QUIET),
		SCENARIO(pages_mapped_over_a_block_are_not_called_locked, .settings = QUIET),
		UNDER_BOTH(discarding_works_after_main_has_exited, .settings = QUIET),
		UNDER_BOTH(malloc_stats_is_no_cancellation_point),
		SCENARIO(pin_alloc_comes_before_the_heap_under_memlock),
		SCENARIO(pin_alloc_comes_before_the_heap_under_the_budget,
			 .settings = "PINALLOC_MAX=8M"),
		SCENARIO(a_driver_gets_no_heap_that_memory_cannot_hold,
			 .settings = QUIET "PINALLOC_MAX=1024G"),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
