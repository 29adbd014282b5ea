/* fork.c - a child keeps a private, pageable copy of mlock memory and locks fresh regions. */
#include "support/plugin-helpers.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const size_t sizes[] = { 64, 3000, 100 * KIB };

static size_t size;

static char *patterned_block(void)
{
	char *block = must_alloc(size, NULL);

	fill_pattern(block, size, 1);
	return block;
}

static void assert_inherited(const char *block)
{
	ck_assert(has_pattern(block, size, 1));
	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_int_eq(query_block(block).state, PIN_STATE_PAGEABLE);
	ck_assert_int_eq(query_block(block).method, PIN_METHOD_NONE);
}

static void overwrite_and_free(void *block)
{
	ck_assert_uint_eq(locked_bytes(), 0);
	assert_inherited(block);
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);
	assert_live_bytes(pin_usable_size(block));
	fill_pattern(block, size, 2);
	pin_free(block);
	assert_nothing_left();
}

START_TEST(child_has_a_private_pageable_copy)
{
	size = sizes[_i];
	char *block = patterned_block();

	in_child(overwrite_and_free, block);
	ck_assert(has_pattern(block, size, 1));
	assert_locked(block, size);
	assert_locked(must_alloc(size, NULL), size);
}
END_TEST

static void allocate_afresh(void *inherited)
{
	void *blocks[10];

	for (int round = 0; round < 2; round++) {
		alloc_many(blocks, COUNT_OF(blocks), size, NULL);
		for (int i = 0; i < COUNT_OF(blocks); i++)
			assert_locked(blocks[i], size);
		ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
		free_many(blocks, COUNT_OF(blocks));
		if (round == 0)
			pin_free(inherited);
	}
	assert_nothing_left();
}

START_TEST(child_never_hands_out_inherited_memory)
{
	struct idle_thread idle;
	void *blocks[10];

	size = sizes[_i];
	assert_ok(pin_reserve(2 * MIB, NULL));
	start_idle_thread(&idle, use_small_blocks);
	char *block = patterned_block();

	alloc_many(blocks, COUNT_OF(blocks), size, NULL);
	free_many(blocks, COUNT_OF(blocks));
	in_child(allocate_afresh, block);
	end_idle_thread(&idle);
}
END_TEST

static void resize_inherited(void *block)
{
	char *resized = must_succeed(pin_realloc(block, size, NULL));

	ck_assert(has_pattern(resized, size, 1));
	assert_locked(resized, size);
}

START_TEST(realloc_in_the_child_gives_locked_memory)
{
	size = sizes[_i];
	char *block = patterned_block();

	in_child(resize_inherited, block);
	size -= size / 4;
	in_child(resize_inherited, block);
}
END_TEST

static void use_inherited_allocator(void *allocator)
{
	assert_locked(must_alloc(size, allocator), size);
	assert_null(pin_alloc(1, allocator), ENOMEM, "pool_size");
	pin_destroy_allocator(allocator);
	assert_nothing_left();
}

START_TEST(allocators_survive_fork)
{
	size = sizes[_i];
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 2 * size });

	must_alloc(size, allocator);
	in_child(use_inherited_allocator, allocator);
}
END_TEST

static void take_most_of_the_budget(void *arg)
{
	(void)arg;
	assert_locked(must_alloc(3 * MIB, NULL), 3 * MIB);
}

START_TEST(child_has_a_budget_of_its_own)
{
	setenv("PINALLOC_MAX", "4M", 1);
	take_most_of_the_budget(NULL);
	in_child(take_most_of_the_budget, NULL);
}
END_TEST

static char *heirlooms[4];
static int generation;

static void beget(void *arg)
{
	for (int i = 0; i < generation; i++)
		assert_inherited(heirlooms[i]);
	char *own = patterned_block();

	heirlooms[generation++] = own;
	pin_free(patterned_block());
	if (generation < COUNT_OF(heirlooms))
		in_child(beget, arg);
	assert_locked(own, size);
	free_many((void **)heirlooms, generation);
	assert_nothing_left();
}

START_TEST(every_generation_starts_afresh)
{
	size = sizes[_i];
	beget(NULL);
}
END_TEST

static void register_again(void *pages)
{
	ck_assert_int_lt(pin_state(pages), PIN_STATE_LOCKED);
	assert_ok(pin_register(pages, 100));
	assert_locked(pages, 100);
	assert_ok(pin_unregister(pages, 100));
	assert_ok(pin_unregister(pages, 200));
	assert_nothing_left();
}

START_TEST(inherited_registration_is_not_taken_for_a_lock)
{
	char *pages = map_pages(1);

	assert_ok(pin_register(pages, 200));
	in_child(register_again, pages);
	assert_locked(pages, 200);
}
END_TEST

static void end_inherited_hold(void *done)
{
	atomic_store((atomic_bool *)done, true);
	assert_ok(pin_wait_holds());
	assert_nothing_left();
}

START_TEST(child_can_wait_for_inherited_holds)
{
	static atomic_bool done;
	char *block = must_alloc(sizes[_i], NULL);

	assert_ok(pin_hold(block, flag_is_set, &done));
	pin_free(block);
	in_child(end_inherited_hold, &done);
	pin_trim();
	assert_locked(block, sizes[_i]);
}
END_TEST

static void count_page_faults(void *result)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	*(long *)result = usage.ru_minflt;
	ck_assert_uint_eq(locked_bytes(), 0);
}

START_TEST(child_that_does_not_allocate_pays_nothing)
{
	long *faults = map_shared(2 * sizeof(*faults));

	must_alloc(64, NULL);
	in_child(count_page_faults, &faults[0]);
	for (int i = 0; i < 50000; i++)
		must_alloc(64, NULL);
	in_child(count_page_faults, &faults[1]);
	ck_assert_int_le(faults[1], faults[0] + 32);
}
END_TEST

static atomic_bool stop;

static int is_done_at_once(void *arg)
{
	(void)arg;
	return 1;
}

/* Passes through every lock of the library. */
static void use_everything(uint64_t *seed, char *own_page)
{
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, MIB });
	char *block = must_alloc(random_size(seed, 200 * KIB), allocator);

	assert_ok(pin_hold(block, is_done_at_once, NULL));
	assert_ok(pin_register(own_page, 100));
	use_small_blocks();
	assert_ok(pin_unregister(own_page, 100));
	pin_destroy_allocator(allocator);
	assert_ok(pin_wait_holds());
	if (next_random(seed) % 8 == 0)
		pin_trim();
}

static void *keep_busy(void *own_page)
{
	uint64_t seed = 1;

	while (!atomic_load(&stop))
		use_everything(&seed, own_page);
	return NULL;
}

static void work_in_the_child(void *page)
{
	uint64_t seed = 2;

	use_everything(&seed, page);
	pin_trim();
	for (int i = 0; i < COUNT_OF(sizes); i++)
		assert_locked(must_alloc(sizes[i], NULL), sizes[i]);
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
}

START_TEST(fork_while_threads_allocate_never_hangs)
{
	pthread_t threads[3];
	char *pages = map_pages(COUNT_OF(threads));

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(keep_busy, pages + i * page_size());
	for (int i = 0; i < 20; i++)
		in_child(work_in_the_child, pages);
	atomic_store(&stop, true);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	assert_nothing_left();
}
END_TEST

static void check_a_new_block(void *arg)
{
	(void)arg;
	assert_locked(must_alloc(64, NULL), 64);
}

START_TEST(fork_handlers_of_the_program_may_allocate)
{
	if (_i)
		use_small_blocks();
	ck_assert_int_eq(pthread_atfork(use_small_blocks, use_small_blocks, use_small_blocks), 0);
	use_small_blocks();
	in_child(check_a_new_block, NULL);
}
END_TEST

START_TEST(a_child_that_ran_no_handler_is_told_the_truth)
{
	char *block = must_alloc(sizes[_i], NULL);
	char *range = map_pages(1);

	assert_ok(pin_register(range, page_size()));
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (child == 0) {
		bool is_true = pin_state(block) == PIN_STATE_PAGEABLE &&
			       pin_state(range) == PIN_STATE_PAGEABLE &&
			       query_block(block).state == PIN_STATE_PAGEABLE;
		char *fresh = pin_alloc(sizes[_i], NULL);

		pin_free(block);
		_exit(!(is_true && pin_state(fresh) == PIN_STATE_LOCKED && page_is_locked(fresh)));
	}
	assert_clean_exit(child);
}
END_TEST

/* A plain mapping shows whether the kernel, or an emulator, honours the advice. */
static bool kernel_wipes_on_fork(void)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int status = 1;

	*page = 1;
	madvise(page, 1, MADV_WIPEONFORK);
	pid_t child = fork();

	if (child == 0)
		_exit(*page);
	waitpid(child, &status, 0);
	munmap(page, 1);
	return status == 0;
}

static struct toy toy;
static char *for_older_handler;
static pid_t parent;

static void older_handler(void)
{
	if (!for_older_handler)
		return;
	int calls = toy.register_range.calls;

	pin_free(for_older_handler);
	for_older_handler = pin_alloc(getpid() == parent ? MIB : 2 * MIB, NULL);
	if (!for_older_handler || (getpid() != parent && toy.register_range.calls != calls))
		abort();
}

static void (*act_under_every_lock)(void);

static void older_prepare_handler(void)
{
	if (act_under_every_lock)
		act_under_every_lock();
}

static void install_older_handler(void)
{
	pthread_atfork(older_prepare_handler, NULL, NULL);
	pthread_atfork(older_handler, older_handler, older_handler);
}

/* This runs before the constructor of any library. */
static void (*const before_all)(void)
	__attribute__((section(".preinit_array"), used)) = install_older_handler;

START_TEST(a_handler_older_than_ours_may_free_and_allocate)
{
	if (_i)
		assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	parent = getpid();
	for_older_handler = must_alloc(100, NULL);
	pid_t child = fork();

	if (child == 0)
		_exit(pin_state(for_older_handler) != PIN_STATE_LOCKED || !pin_alloc(100, NULL));
	assert_clean_exit(child);
	pin_free(for_older_handler);
	for_older_handler = NULL;
	assert_nothing_left();
}
END_TEST

static pin_allocator_t *of_another_pool;

/* A placement that nothing has used yet gets a pool of its own. */
static void add_pool(void)
{
	if (!of_another_pool)
		of_another_pool = NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF });
}

static void use_another_pool(void)
{
	add_pool();
	pin_free(must_alloc(100, of_another_pool));
}

static char *held_block;

/* This enrols the thread, and unlike other calls does not go on to take the thread's lock. */
static void free_held_block(void)
{
	pin_free(held_block);
}

static void use_both_pools(void *unused)
{
	(void)unused;
	use_small_blocks();
	use_another_pool();
	pin_trim();
}

static void *fork_as_first_call(void *unused)
{
	in_child(use_both_pools, NULL);
	use_both_pools(NULL);
	return unused;
}

static void *leave_a_spare_record(void *unused)
{
	use_small_blocks();
	return unused;
}

/* Our handlers release every lock after the fork, also those of a pool or a thread that was not
 * there before it.  A debug build checks that they own each. */
START_TEST(a_handler_older_than_ours_may_add_a_pool_or_a_thread)
{
	static void (*const actions[])(void) = { add_pool, use_another_pool, use_small_blocks,
						 free_held_block };
	static atomic_bool done;

	held_block = must_alloc(100, NULL);
	assert_ok(pin_hold(held_block, flag_is_set, &done));
	if (_i % 2)
		join_thread(start_thread(leave_a_spare_record, NULL));
	act_under_every_lock = actions[_i / 2];
	join_thread(start_thread(fork_as_first_call, NULL));
	if (act_under_every_lock != free_held_block)
		free_held_block();
	act_under_every_lock = NULL;
	done = true;
	assert_ok(pin_wait_holds());
	assert_nothing_left();
}
END_TEST

static struct toy slow_toy;
static pthread_t trimming_thread;
static _Atomic pid_t handlers_child = -1;

static void fork_in_handler(int signal_number)
{
	(void)signal_number;
	handlers_child = fork();
}

static bool is_main_thread_asleep(void)
{
	char path[64];
	char state = 0;

	/* QEMU makes up /proc/self/stat. */
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", getpid());
	FILE *file = must_succeed(fopen(path, "r"));

	ck_assert_int_eq(fscanf(file, "%*d (%*[^)]) %c", &state), 1);
	fclose(file);
	return state == 'S';
}

static void *interrupt_the_wait(void *unused)
{
	while (!is_main_thread_asleep())
		usleep(1000);
	pthread_kill(trimming_thread, SIGUSR1);
	while (handlers_child < 0)
		usleep(1000);
	slow_toy.release.is_blocked = false;
	return unused;
}

START_TEST(a_child_of_a_signal_handler_stops_waiting_for_other_threads)
{
	signal(SIGUSR1, fork_in_handler);
	trimming_thread = pthread_self();
	assert_ok(toy_attach(&slow_toy, "toy", TOY_ALLOCATES));
	pin_free(must_alloc(MIB, NULL));
	slow_toy.release.is_blocked = true;
	pthread_t releaser = start_thread(trim_in_thread, NULL);

	toy_await(&slow_toy.release, 1);
	pthread_t interrupter = start_thread(interrupt_the_wait, NULL);

	pin_trim();
	if (handlers_child == 0)
		_exit(EXIT_SUCCESS);
	join_thread(interrupter);
	join_thread(releaser);
	assert_clean_exit(handlers_child);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "fork"))
		return;
	TCase *tcase = add_case(suite, "fork");

	tcase_add_loop_test(tcase, child_has_a_private_pageable_copy, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, child_never_hands_out_inherited_memory, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, realloc_in_the_child_gives_locked_memory, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, allocators_survive_fork, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, child_has_a_budget_of_its_own);
	tcase_add_loop_test(tcase, every_generation_starts_afresh, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, inherited_registration_is_not_taken_for_a_lock);
	tcase_add_loop_test(tcase, child_can_wait_for_inherited_holds, 0, COUNT_OF(sizes));
	if (runs_if(!has_sanitizer(), "counting page faults", "a build without sanitizers"))
		tcase_add_test(tcase, child_that_does_not_allocate_pays_nothing);
	/* The first forks of each round race with the start of the library. */
	tcase_add_loop_test(tcase, fork_while_threads_allocate_never_hangs, 0, 5);
	tcase_add_loop_test(tcase, fork_handlers_of_the_program_may_allocate, 0, 2);
	tcase_add_loop_test(tcase, a_handler_older_than_ours_may_add_a_pool_or_a_thread, 0, 8);
	if (runs_if(!has_sanitizer(), "a fork in a signal handler", "a build without sanitizers"))
		tcase_add_test(tcase, a_child_of_a_signal_handler_stops_waiting_for_other_threads);
	if (!runs_if(kernel_wipes_on_fork(), "forks that our handler is late for",
		     "MADV_WIPEONFORK"))
		return;
	if (runs_if(!has_sanitizer(), "a bare clone", "a build without sanitizers"))
		tcase_add_loop_test(tcase, a_child_that_ran_no_handler_is_told_the_truth, 0,
				    COUNT_OF(sizes));
	tcase_add_loop_test(tcase, a_handler_older_than_ours_may_free_and_allocate, 0, 2);
}
