/* pages.c - the program's own calls on the heap's pages, and what the heap costs in memory. */
#include "scenario.h"
#include "support/plugin-helpers.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct toy toy;

static char *filled(size_t size)
{
	char *block = must_succeed(heap.valloc(size));

	fill_pattern(block, size, 1);
	return block;
}

static void discarding_keeps_the_lock(void)
{
	size_t page = page_size();
	char *block = filled(MIB);

	ck_assert_int_eq(mprotect(block + 2 * page, page, PROT_NONE), 0);
	ck_assert_int_eq(madvise(block + page, MIB - page, MADV_DONTNEED), 0);
	ck_assert_contains(mapping_field(block + 2 * page, "VmFlags"), "lo");
	ck_assert(!strstr(mapping_field(block + 2 * page, "VmFlags"), "rd"));
	ck_assert_int_eq(mprotect(block + 2 * page, page, PROT_READ), 0);
	ck_assert(has_pattern(block, page, 1) && is_zeroed(block + page, MIB - page));
	ck_assert_int_eq(madvise(block, MIB, MADV_FREE), 0);
	ck_assert_uint_eq(resident_bytes(block, MIB), MIB);
	assert_locked(block, MIB);
}

static uint64_t frame_of(const char *address)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry = 0;

	(void)!pread(pagemap, &entry, sizeof(entry),
		     (off_t)((uintptr_t)address / page_size() * sizeof(entry)));
	close(pagemap);
	return entry & (UINT64_C(1) << 63 | ((UINT64_C(1) << 55) - 1));
}

/* Past the memlock limit only the driver pins, and the kernel would let the page go.  The range is
 * the heap's region, or one from pin_register. */
static void assert_page_stays(char *block)
{
	uint64_t frame = frame_of(block);

	ck_assert_int_eq(pin_state(block), PIN_STATE_DEVICE);
	ck_assert(!kernel_has_locked(block, 1));
	ck_assert_int_eq(madvise(block, MIB, MADV_DONTNEED), 0);
	ck_assert_uint_eq(frame_of(block), frame);
	ck_assert(is_zeroed(block, MIB));
}

static void discarding_keeps_a_drivers_page(void)
{
	limit_memlock(0);
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	char *block = filled(MIB);

	assert_ok(pin_wait_registered());
	assert_page_stays(block);
}

static void discarding_keeps_a_registered_page(void)
{
	limit_memlock(0);
	toy.extra_offer = PIN_OFFER_HEAP_ON_REQUEST;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	char *block = filled(MIB);

	assert_ok(pin_register(block, MIB));
	assert_page_stays(block);
}

static void unlocking_leaves_our_lock(void)
{
	char *block = filled(MIB);

	ck_assert(mlock(block, MIB) == 0 && munlock(block, MIB) == 0 && munlock(block + 1, 0) == 0);
	assert_locked(block, MIB);
	ck_assert_int_eq(munlockall(), 0);
	assert_locked(block, MIB);
}

static void assert_pageable(void *block)
{
	ck_assert(pin_state(block) == PIN_STATE_PAGEABLE && !kernel_has_locked(block, 1));
}

static void the_programs_lock_shows_and_ends_with_the_block(void)
{
	limit_memlock(4 * MIB);
	char *block = filled(4 * MIB);

	assert_pageable(block);
	ck_assert_int_eq(mlock(block, MIB), 0);
	assert_locked(block, MIB);
	ck_assert_int_eq(query_block(block).state, PIN_STATE_LOCKED);
	assert_pageable(block + MIB);
	in_child(assert_pageable, block);
	heap.free(block);
	assert_pageable(block);
}

static void advice_ends_with_a_locked_block(void)
{
	static const int advices[] = { MADV_DONTFORK, MADV_WIPEONFORK, MADV_DONTDUMP, MADV_RANDOM };
	char *block = filled(MIB);
	char flags[200];

	snprintf(flags, sizeof(flags), "%s", mapping_field(block, "VmFlags"));
	for (int i = 0; i < COUNT_OF(advices); i++)
		madvise(block, MIB, advices[i]);
	ck_assert_int_eq(mprotect(block, MIB, PROT_READ), 0);
	ck_assert_str_ne(mapping_field(block, "VmFlags"), flags);
	ck_assert_ptr_eq(heap.realloc(block, MIB / 2), block);
	ck_assert_str_eq(mapping_field(block + MIB / 2, "VmFlags"), flags);
	heap.free(block);
	ck_assert_str_eq(mapping_field(block, "VmFlags"), flags);
}

/* OpenSSL locks its keys with a bare system call. */
static void the_heap_leaves_room_under_the_memlock_limit(void)
{
	limit_memlock(USERS_LIMIT);
	for (int i = 0; i < 3000; i++)
		filled(4 * KIB);
	ck_assert_int_eq(syscall(SYS_mlock, map_pages(MIB / page_size()), MIB), 0);
}

static void the_heap_yields_to_the_programs_lock(void)
{
	char *blocks[5];

	limit_memlock(USERS_LIMIT);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		assert_locked(blocks[i] = filled(MIB), MIB);
	ck_assert_int_eq(mlock(map_pages(9 * MIB / page_size()), 9 * MIB), -1);
	assert_locked(blocks[4], MIB);
	ck_assert_int_eq(mlock(blocks[4], MIB / 2), 0);
	capture_warnings();
	ck_assert_int_eq(mlock(map_pages(7 * MIB / page_size()), 7 * MIB), 0);
	ck_assert_contains(captured_warnings(), "part of malloc's heap is now pageable");
	assert_locked(blocks[4], MIB / 2);
	assert_pageable(blocks[4] + MIB / 2);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		ck_assert_int_eq(pin_state(blocks[i]) == PIN_STATE_LOCKED,
				 kernel_has_locked(blocks[i], 1));
}

static void a_second_calloc_touches_nothing(void)
{
	limit_memlock(0);
	for (int round = 0; round < 3; round++) {
		char *block = heap.calloc(1, 64 * MIB - 1);

		ck_assert_uint_le(status_bytes("VmRSS"), 16 * MIB);
		ck_assert(!block[0] && !block[MIB] && !block[64 * MIB - 2]);
		block[0] = block[MIB] = block[64 * MIB - 2] = 1;
		heap.free(block);
	}
}

static void realloc_neither_doubles_nor_keeps(void)
{
	size_t before = status_bytes("VmRSS");
	char *block = NULL;
	size_t size = 0;

	for (; size < 96 * MIB; size += MIB) {
		block = must_succeed(heap.realloc(block, size + MIB));
		fill_pattern(block + size, MIB, size);
	}
	ck_assert_uint_le(status_bytes("VmHWM"), before + size + size / 4);
	ck_assert_int_eq(pin_state(block + size - 1) == PIN_STATE_LOCKED,
			 kernel_has_locked(block + size - 1, 1));
	for (size_t offset = 0; offset < size; offset += MIB)
		ck_assert(has_pattern(block + offset, MIB, offset));
	block = must_succeed(heap.realloc(block, 64 * MIB));
	ck_assert_uint_le(status_bytes("VmRSS"), before + 76 * MIB);
	block = must_succeed(heap.realloc(block, 100));
	ck_assert_uint_le(status_bytes("VmRSS"), before + 12 * MIB);
	ck_assert(has_pattern(block, 100, 0));
	ck_assert_uint_eq(locked_bytes(), current_stats().pinned_bytes);
}

static void realloc_does_not_double_past_memlock(void)
{
	limit_memlock(USERS_LIMIT);
	realloc_neither_doubles_nor_keeps();
}

static void realloc_does_not_double_past_the_budget(void)
{
	realloc_neither_doubles_nor_keeps();
	ck_assert_uint_gt(current_stats().downgrades_budget, 0);
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 80 * MIB);
	filled(70 * MIB);
	ck_assert_uint_ge(current_stats().pinned_bytes + current_stats().pageable_bytes, 70 * MIB);
}

/* With 5 MiB lying idle, the pool would like to round 44 MiB up to 48, which is past the budget. */
static void a_block_past_memlock_may_use_all_of_the_budget(void)
{
	limit_memlock(USERS_LIMIT);
	heap.free(must_malloc(5 * MIB));
	assert_pageable(must_malloc(44 * MIB));
	ck_assert_uint_eq(current_stats().downgrades_budget, 0);
}

static void realloc_needs_no_more_addresses_than_glibcs(void)
{
	size_t most = status_bytes("VmSize") + 120 * MIB;

	ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){ most, most }), 0);
	realloc_neither_doubles_nor_keeps();
}

static void resize_inherited(void *block)
{
	size_t before = status_bytes("VmRSS");

	ck_assert_ptr_eq(heap.realloc(block, 30 * MIB), block);
	assert_pageable(block);
	block = must_succeed(heap.realloc(block, 42 * MIB));
	ck_assert(has_pattern(block, 30 * MIB, 1));
	ck_assert_int_eq(pin_state(block) == PIN_STATE_LOCKED, kernel_has_locked(block, 42 * MIB));
	ck_assert(current_stats().downgrades_memlock > 0 || kernel_has_locked(block, 42 * MIB));
	ck_assert_uint_le(status_bytes("VmHWM"), before + 10 * MIB);
}

static void a_child_resizes_an_inherited_block_in_place(void)
{
	in_child(resize_inherited, filled(40 * MIB));
}

static void protection_ends_with_a_small_cut(void)
{
	char *block = filled(4 * MIB);

	ck_assert_int_eq(mprotect(block + 4 * MIB - page_size(), page_size(), PROT_NONE), 0);
	block = must_succeed(heap.realloc(must_succeed(heap.realloc(block, 3 * MIB)), 4 * MIB));
	ck_assert_contains(mapping_field(block + 4 * MIB - 1, "VmFlags"), "wr");
}

static void allocate_much(void *unused)
{
	char *blocks[100];

	(void)unused;
	for (int i = 0; i < COUNT_OF(blocks); i++)
		ck_assert_int_ne(pin_state(blocks[i] = filled(200 * KIB)), PIN_STATE_UNKNOWN);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		heap.free(blocks[i]);
}

static void a_child_maps_nothing_where_pages_were_kept_from_it(void)
{
	char *block = filled(40 * MIB);

	ck_assert_int_eq(madvise(block + MIB, 39 * MIB, MADV_DONTFORK), 0);
	ck_assert_int_eq(madvise(block + 19 * MIB, page_size(), MADV_DOFORK), 0);
	in_child(allocate_much, NULL);
}

static void the_programs_mlockall_stands(void)
{
	void *own = map_pages(7 * MIB / page_size());

	limit_memlock(USERS_LIMIT);
	ck_assert_int_eq(mlockall(MCL_FUTURE), 0);
	char *block = filled(2 * MIB);

	ck_assert_int_eq(mlock(own, 7 * MIB), -1);
	assert_locked(block, 2 * MIB);
}

static void page_calls_need_no_descriptor(void)
{
	struct rlimit files;

	limit_memlock(USERS_LIMIT);
	char *block = filled(MIB);

	filled(4 * MIB);
	ck_assert(mprotect(block, MIB, PROT_NONE) == 0 && getrlimit(RLIMIT_NOFILE, &files) == 0);
	int result = setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, files.rlim_max }) ||
		     madvise(block, MIB, MADV_DONTNEED) ||
		     mlock(map_pages(4 * MIB / page_size()), 4 * MIB);

	setrlimit(RLIMIT_NOFILE, &files);
	ck_assert(result == 0 && mprotect(block, MIB, PROT_READ) == 0 && is_zeroed(block, MIB));
}

static sem_t stopped, resumed;

static void stop_here(int signal)
{
	(void)signal;
	sem_post(&stopped);
	while (sem_wait(&resumed) != 0) /* NOLINT(bugprone-signal-handler): as collectors do */
		;
}

static void *mutate(void *is_done)
{
	for (unsigned int seed = 1; !*(_Atomic bool *)is_done;)
		heap.free(heap.malloc(40 * KIB + (size_t)rand_r(&seed) % (64 * KIB)));
	return NULL;
}

static void a_collector_protects_pages_with_the_world_stopped(void)
{
	char *block = filled(MIB);
	_Atomic bool is_done = false;
	pthread_t mutator;

	ck_assert(sem_init(&stopped, 0, 0) == 0 && sem_init(&resumed, 0, 0) == 0);
	signal(SIGUSR1, stop_here);
	assert_ok(pthread_create(&mutator, NULL, mutate, &is_done));
	for (int round = 0, result; round < 300; round++) {
		usleep(100);
		pthread_kill(mutator, SIGUSR1);
		sem_wait(&stopped);
		result = mprotect(block, MIB, PROT_READ) | madvise(block, MIB, MADV_DONTDUMP) |
			 mprotect(block, MIB, PROT_READ | PROT_WRITE);
		sem_post(&resumed);
		ck_assert_int_eq(result, 0);
	}
	is_done = true;
	assert_ok(pthread_join(mutator, NULL));
}

static void a_failed_realloc_leaves_the_block_locked(void)
{
	char *block = filled(2 * MIB);
	size_t most = status_bytes("VmSize") + 50 * MIB;

	ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){ most, most }), 0);
	ck_assert_ptr_null(heap.realloc(block, 200 * MIB));
	ck_assert_ptr_null(heap.realloc(block, (size_t)1 << 45));
	assert_locked(block, 2 * MIB);
}

static void realloc_does_not_move_a_drivers_pages(void)
{
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	char *block = must_succeed(heap.realloc(filled(MIB), 3 * MIB));

	assert_ok(pin_wait_registered());
	ck_assert(has_pattern(block, MIB, 1) && toy_covers(&toy, block, 3 * MIB));
}

static int count_mappings(void)
{
	FILE *maps = must_succeed(fopen("/proc/self/maps", "r"));
	int count = 0;

	for (int letter; (letter = getc(maps)) != EOF;)
		count += letter == '\n';
	fclose(maps);
	return count;
}

static void neighbours_share_a_mapping(void)
{
	int before = count_mappings();

	for (size_t i = 0; i < 60; i++)
		*must_malloc(MIB + i % 3 * (700 * KIB)) = 1;
	if (is_linux_itself(__func__))
		ck_assert_int_le(count_mappings(), before + 15);
}

static void unlocked_neighbours_share_a_mapping(void)
{
	limit_memlock(0);
	neighbours_share_a_mapping();
}

static void gaps_for_huge_pages_stay_few(void)
{
	int before = 0;

	limit_memlock(0);
	for (size_t i = 0; i < 900; i++) {
		before = i == 600 ? count_mappings() : before;
		must_malloc(2 * MIB + i % 2 * MIB);
	}
	if (is_linux_itself(__func__))
		ck_assert_int_le(count_mappings(), before + 40);
}

static size_t number_after(const char *text, const char *section, const char *key)
{
	return strtoul((char *)must_succeed(strstr(must_succeed(strstr(text, section)), key)) +
			       strlen(key),
		       NULL, 10);
}

static void glibcs_reports_count_our_heap(void)
{
	struct mallinfo2 before = mallinfo2();
	char *block = filled(2 * MIB);
	struct mallinfo2 during = mallinfo2();
	char *xml = NULL;
	FILE *file = open_memstream(&xml, &(size_t){ 0 });

	ck_assert_uint_eq(during.uordblks - before.uordblks, 2 * MIB);
	ck_assert_uint_eq(during.arena, during.uordblks + during.fordblks);
	ck_assert_uint_ge(number_after(stderr_of(malloc_stats), "Total", "in use bytes     ="),
			  2 * MIB);
	ck_assert(malloc_info(1, file) == EINVAL && malloc_info(0, file) == 0 && fclose(file) == 0);
	ck_assert_uint_ge(number_after(xml, "\"mmap\"", "\"current\" size=\""), 2 * MIB);
	heap.free(block);
	ck_assert_uint_lt(mallinfo2().uordblks, before.uordblks + MIB);
}

#define QUIET "PINALLOC_QUIET=1"

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(discarding_keeps_the_lock),
		SCENARIO(discarding_keeps_a_drivers_page, .settings = QUIET),
		SCENARIO(discarding_keeps_a_registered_page, .settings = QUIET),
		SCENARIO(unlocking_leaves_our_lock),
		SCENARIO(the_programs_lock_shows_and_ends_with_the_block, .settings = QUIET),
		SCENARIO(advice_ends_with_a_locked_block),
		SCENARIO(the_heap_leaves_room_under_the_memlock_limit, .settings = QUIET),
		SCENARIO(the_heap_yields_to_the_programs_lock),
		SCENARIO(a_second_calloc_touches_nothing, .settings = QUIET),
		SCENARIO(realloc_neither_doubles_nor_keeps, .settings = QUIET),
		SCENARIO(realloc_does_not_double_past_memlock, .settings = QUIET),
		SCENARIO(realloc_does_not_double_past_the_budget,
			 .settings = QUIET " PINALLOC_MAX=80M"),
		SCENARIO(a_block_past_memlock_may_use_all_of_the_budget,
			 .settings = QUIET " PINALLOC_MAX=47M"),
		SCENARIO(realloc_needs_no_more_addresses_than_glibcs, .settings = QUIET),
		SCENARIO(a_child_resizes_an_inherited_block_in_place, .settings = QUIET),
		SCENARIO(protection_ends_with_a_small_cut, .settings = QUIET),
		SCENARIO(a_child_maps_nothing_where_pages_were_kept_from_it, .settings = QUIET),
		SCENARIO(the_programs_mlockall_stands, .settings = QUIET),
		SCENARIO(page_calls_need_no_descriptor, .settings = QUIET),
		SCENARIO(a_collector_protects_pages_with_the_world_stopped),
		SCENARIO(a_failed_realloc_leaves_the_block_locked,
			 .settings = QUIET " PINALLOC_MAX=80M"),
		SCENARIO(gaps_for_huge_pages_stay_few, .settings = QUIET),
		SCENARIO(realloc_does_not_move_a_drivers_pages),
		SCENARIO(neighbours_share_a_mapping, .settings = QUIET),
		SCENARIO(unlocked_neighbours_share_a_mapping, .settings = QUIET),
		SCENARIO(glibcs_reports_count_our_heap),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
