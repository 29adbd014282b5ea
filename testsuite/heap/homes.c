/* homes.c - slabs belong to threads, yet no free block is lost to the others. */
#include "heap/slab.h"
#include "heap/threads.h"
#include "support/helpers.h"

#include <sched.h>
#include <semaphore.h>

enum { SIZE = 256, MANY = 8192, SCATTERED = 300, CROWD = 40 };

/* A thread that stays alive, with its cache, between the jobs that it is given. */
struct agent {
	pthread_t thread;
	sem_t has_job;
	sem_t is_done;
	void (*job)(void *);
	void *arg;
};

static void *serve(void *context)
{
	struct agent *agent = context;

	while (sem_wait(&agent->has_job) == 0 && agent->job) {
		agent->job(agent->arg);
		sem_post(&agent->is_done);
	}
	return NULL;
}

static void ask(struct agent *agent, void (*job)(void *), void *arg)
{
	if (!agent->thread) {
		sem_init(&agent->has_job, 0, 0);
		sem_init(&agent->is_done, 0, 0);
		agent->thread = start_thread(serve, agent);
	}
	agent->job = job;
	agent->arg = arg;
	sem_post(&agent->has_job);
	if (job)
		sem_wait(&agent->is_done);
	else
		join_thread(agent->thread);
}

static struct agent agents[CROWD];
static void *blocks[MANY];

static struct pin_home *home_of(const void *block)
{
	return pin_load(&pin_slab_of(pin_map_entry(block))->home);
}

static void allocate_one(void *place)
{
	*(void **)place = must_alloc(SIZE, NULL);
}

static void replace_every_second(void *first)
{
	for (void **block = first; block < blocks + MANY; block += 2) {
		pin_free(*block);
		*block = must_alloc(SIZE, NULL);
	}
}

START_TEST(threads_that_were_dealt_neighbours_end_with_slabs_of_their_own)
{
	alloc_many(blocks, MANY, SIZE, NULL);
	for (int turn = 0; turn < 8; turn++)
		ask(&agents[turn % 2], replace_every_second, &blocks[turn % 2]);
	ck_assert_ptr_ne(home_of(blocks[0]), home_of(blocks[1]));
	for (int i = 0; i < MANY; i++)
		ck_require(home_of(blocks[i]) == home_of(blocks[i % 2]), "block %d is astray", i);
	assert_live_bytes((size_t)MANY * SIZE);
	free_many(blocks, MANY);
	assert_nothing_left();
}
END_TEST

static void free_scattered(void *unused)
{
	(void)unused;
	free_many(blocks, SCATTERED);
}

/* Leaves some blocks in this thread's inbox, and the rest in the agent's outbound bin. */
static void have_scattered_blocks_freed(void)
{
	for (int i = 0; i < SCATTERED; i++)
		blocks[i] = must_alloc(i % 2 ? 64 : 128, NULL);
	ck_assert_uint_gt(pin_cached_bytes(NULL), 0);
	const struct pin_home *home = home_of(blocks[0]);

	ask(&agents[0], free_scattered, NULL);
	ck_assert_uint_gt(pin_load(&home->inbox.count), 0);
	ck_assert_uint_lt(pin_load(&home->inbox.count), SCATTERED);
}

static bool was_scattered(const void *block)
{
	for (int i = 0; i < SCATTERED; i++)
		if (blocks[i] == block)
			return true;
	return false;
}

static void allocate_others(void *unused)
{
	(void)unused;
	for (int i = 0; i < 10; i++)
		ck_assert(!was_scattered(must_alloc(64, NULL)));
}

START_TEST(a_block_goes_back_to_the_thread_that_allocated_it)
{
	int returned = 0;

	assert_ok(pin_reserve(MIB, NULL));
	have_scattered_blocks_freed();
	ask(&agents[0], allocate_others, NULL);
	for (int i = 0; i < SCATTERED; i++)
		returned += was_scattered(must_alloc(64, NULL));
	ck_assert_int_gt(returned, SCATTERED / 3);
}
END_TEST

static void trim(void *unused)
{
	trim_in_thread(unused);
}

START_TEST(a_trim_reaches_blocks_that_are_on_their_way)
{
	have_scattered_blocks_freed();
	assert_live_bytes(0);
	ask(&agents[1], trim, NULL);
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

static void allocate_afresh(void *unused)
{
	(void)unused;
	for (int i = 0; i < SCATTERED; i++)
		ck_require(page_is_locked(must_alloc(64, NULL)), "a block was inherited");
}

START_TEST(a_child_gets_nothing_from_its_parents_inbox)
{
	have_scattered_blocks_freed();
	in_child(allocate_afresh, NULL);
}
END_TEST

/* The first block is in the inbox, and the last in the outbound bin.  Either thread frees it. */
static void free_again(void *choice)
{
	int bits = *(const int *)choice;

	have_scattered_blocks_freed();
	void *block = blocks[bits & 1 ? SCATTERED - 1 : 0];

	if (bits & 2)
		ask(&agents[0], pin_free, block);
	else
		pin_free(block);
}

START_TEST(a_second_free_is_fatal_wherever_the_block_is)
{
	assert_aborts(free_again, &_i, "double free");
}
END_TEST

static void free_inside_foreign(void *unused)
{
	(void)unused;
	have_scattered_blocks_freed();
	ask(&agents[0], pin_free, must_alloc(64, NULL) + 16);
}

START_TEST(a_pointer_into_another_threads_block_is_fatal)
{
	assert_aborts(free_inside_foreign, NULL, "interior pointer");
}
END_TEST

static void leave_sparse_slabs(void *unused)
{
	(void)unused;
	alloc_many(blocks, MANY, SIZE, NULL);
	for (int i = 0; i < MANY; i++)
		if (i % 16 != 0)
			pin_free(blocks[i]);
}

START_TEST(sparse_slabs_are_adopted_before_the_pool_grows)
{
	pin_free(must_alloc(16, NULL));
	ask(&agents[0], leave_sparse_slabs, NULL);
	if (_i)
		ask(&agents[0], NULL, NULL);
	size_t locked = locked_bytes();

	/* All but the survivors, and an eighth for what the other thread keeps. */
	for (size_t bytes = locked / 8 + MANY / 16 * SIZE; bytes < locked; bytes += SIZE)
		must_alloc(SIZE, NULL);
	ck_assert_uint_eq(locked_bytes(), locked);
}
END_TEST

static void use_mixed_sizes(void *unused)
{
	uint64_t seed = 1;

	(void)unused;
	for (int i = 0; i < MANY / 8; i++)
		blocks[i] = must_alloc(16 + next_random(&seed) % (4 * KIB), NULL);
	for (int i = 0; i < MANY / 8; i++)
		pin_free(blocks[i * 389 % (MANY / 8)]);
}

/* Each leaves slabs of every class behind, which only its cached blocks keep alive. */
START_TEST(threads_that_take_turns_reuse_each_others_slabs)
{
	assert_ok(pin_reserve(7 * MIB, NULL));
	ask(&agents[0], use_mixed_sizes, NULL);
	const struct pin_pool *pool = pin_pool_at(PIN_POOL_FIRST);
	size_t unused = pin_load(&pool->taken) - pin_cached_bytes(NULL);

	for (int i = 1; i < 4; i++)
		ask(&agents[i], use_mixed_sizes, NULL);
	ck_assert_uint_lt(pin_load(&pool->taken) - pin_cached_bytes(NULL), 2 * unused);
}
END_TEST

START_TEST(a_new_thread_takes_a_home_that_others_have_left)
{
	for (int i = 0; i < CROWD; i++)
		ask(&agents[i], allocate_one, &blocks[i]);
	int twin = 1;

	while (twin < CROWD - 1 && home_of(blocks[twin]) != home_of(blocks[0]))
		twin++;
	/* The next thread gets the record of the last to go, whose home is the survivor's. */
	for (int i = 1; i < CROWD; i++)
		if (i != twin)
			ask(&agents[i], NULL, NULL);
	ask(&agents[twin], NULL, NULL);
	static struct agent newcomer; /* its thread outlives this function */

	ask(&newcomer, allocate_one, &blocks[1]);
	ask(&agents[0], allocate_one, &blocks[0]);
	ck_assert_ptr_ne(home_of(blocks[1]), home_of(blocks[0]));
}
END_TEST

START_TEST(the_last_free_block_is_found_in_any_home)
{
	void *own;

	assert_ok(pin_configure("max=256k"));
	ask(&agents[0], allocate_one, &own);
	ask(&agents[1], allocate_one, &own);
	ck_assert_int_eq(alloc_until_refused(blocks, MANY, SIZE, NULL), 256 * KIB / SIZE - 2);
	pin_free(own);
	ask(&agents[0], allocate_one, &blocks[0]);
	ck_assert_ptr_eq(blocks[0], own);
}
END_TEST

START_TEST(threads_that_take_turns_on_a_cpu_share_homes)
{
	cpu_set_t one_cpu = { 0 };
	int homes = 0;

	CPU_SET(sched_getcpu(), &one_cpu);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(one_cpu), &one_cpu), 0);
	for (int i = 0; i < CROWD; i++)
		ask(&agents[i], allocate_one, &blocks[i]);
	pin_for_each_home(home, home_of(blocks[0])->pool)
		homes++;
	ck_assert_int_eq(homes, 4);
	for (int i = 0; i < CROWD; i++)
		ask(&agents[(i + 1) % CROWD], pin_free, blocks[i]);
	assert_nothing_left();
}
END_TEST

START_TEST(a_free_finds_its_entry_with_one_leaf_and_with_several)
{
	alloc_many(blocks, SCATTERED, SIZE, NULL);
	char *far = (char *)blocks[0] - 2 * PIN_LEAF_BYTES;

	ck_assert(pin_map_prepare(far, PIN_GRANULE, NULL));
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < SCATTERED; i++)
			ck_require(pin_map_entry_to_free(blocks[i]) == pin_map_entry(blocks[i]),
				   "the entries of block %d differ", i);
		ck_assert_uint_eq(pin_map_entry_to_free(far), 0);
		ck_assert_uint_eq(pin_map_entry_to_free(NULL), 0);
		pin_map_note_own_slab(far);
	}
	free_many(blocks, SCATTERED);
	assert_nothing_left();
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "homes") ||
	    !runs_if(!has_red_zones(), "homes", "blocks without red zones"))
		return;
	TCase *tcase = add_case(suite, "homes");

	tcase_add_test(tcase, threads_that_were_dealt_neighbours_end_with_slabs_of_their_own);
	tcase_add_test(tcase, a_block_goes_back_to_the_thread_that_allocated_it);
	tcase_add_test(tcase, a_trim_reaches_blocks_that_are_on_their_way);
	tcase_add_test(tcase, a_child_gets_nothing_from_its_parents_inbox);
	tcase_add_loop_test(tcase, a_second_free_is_fatal_wherever_the_block_is, 0, 4);
	tcase_add_test(tcase, a_pointer_into_another_threads_block_is_fatal);
	tcase_add_loop_test(tcase, sparse_slabs_are_adopted_before_the_pool_grows, 0, 2);
	tcase_add_test(tcase, threads_that_take_turns_reuse_each_others_slabs);
	tcase_add_test(tcase, a_new_thread_takes_a_home_that_others_have_left);
	tcase_add_test(tcase, the_last_free_block_is_found_in_any_home);
	tcase_add_test(tcase, threads_that_take_turns_on_a_cpu_share_homes);
	tcase_add_test(tcase, a_free_finds_its_entry_with_one_leaf_and_with_several);
}
