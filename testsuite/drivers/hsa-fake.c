/* hsa-fake.c - the fake HSA runtime catches the mistakes that the other suites rely on it for. */
#include "vendors.h"

static void start_runtime(void)
{
	setenv("FAKE_HSA_GPUS", "2", 1);
	load_vendors("none");
	ck_assert_hsa(HSA(hsa_init)());
}

static char *allocate(size_t size)
{
	void *memory;

	ck_assert_hsa(HSA(hsa_amd_memory_pool_allocate)(
		hsa_extras->pool(hsa_extras->cpu(0), FINE_POOL), size, 0, &memory));
	return memory;
}

static void *lock(void *address, size_t size)
{
	void *agent_address;

	ck_assert_hsa(HSA(hsa_amd_memory_lock)(address, size, NULL, 0, &agent_address));
	return agent_address;
}

static void shut_down_twice(void)
{
	HSA(hsa_shut_down)();
	HSA(hsa_shut_down)();
}

static void shut_down_with_a_lock(void)
{
	lock(map_pages(1), 8);
	HSA(hsa_shut_down)();
}

static void unlock_the_agent_address(void)
{
	HSA(hsa_amd_memory_unlock)(lock(map_pages(1), 8));
}

static void lock_two_lengths(void)
{
	char *page = map_pages(1);

	lock(page, 8);
	lock(page, 16);
}

static void free_an_interior_pointer(void)
{
	HSA(hsa_amd_memory_pool_free)(allocate(64) + 8);
}

static void load_a_destroyed_signal(void)
{
	hsa_signal_t signal = new_signal(1);

	HSA(hsa_signal_destroy)(signal);
	HSA(hsa_signal_load_scacquire)(signal);
}

static void copy_at_the_host_address(void)
{
	char *page = map_pages(1);

	lock(page, 16);
	HSA(hsa_amd_memory_async_copy)
	(page, hsa_extras->cpu(0), page + 8, hsa_extras->gpu(0), 8, 0, NULL, new_signal(1));
}

static const struct {
	void (*commit)(void);
	const char *message;
} mistakes[] = {
	{ shut_down_twice, "no successful hsa_init" },
	{ shut_down_with_a_lock, "still locked" },
	{ unlock_the_agent_address, "no lock starts" },
	{ lock_two_lengths, "ambiguous" },
	{ free_an_interior_pointer, "no allocation starts" },
	{ load_a_destroyed_signal, "does not exist" },
	{ copy_at_the_host_address, "faulted" },
};

static void commit_mistake(void *index)
{
	start_runtime();
	mistakes[*(int *)index].commit();
}

START_TEST(a_mistake_aborts)
{
	assert_aborts(commit_mistake, &_i, mistakes[_i].message);
}
END_TEST

static void init_again(void *unused)
{
	(void)unused;
	HSA(hsa_init)();
}

START_TEST(a_call_in_a_child_aborts)
{
	start_runtime();
	assert_aborts(init_again, NULL, "forked child");
}
END_TEST

START_TEST(access_is_granted_by_the_latest_list)
{
	start_runtime();
	hsa_agent_t gpus[] = { hsa_extras->gpu(0), hsa_extras->gpu(1) };
	char *memory = allocate(64);

	ck_assert_ptr_null(hsa_extras->resolve(0, memory, 64));
	ck_assert_int_eq(HSA(hsa_amd_agents_allow_access)(1, gpus, NULL, memory + 8),
			 HSA_STATUS_ERROR_INVALID_ALLOCATION);
	ck_assert_hsa(HSA(hsa_amd_agents_allow_access)(1, &gpus[0], NULL, memory));
	ck_assert_hsa(HSA(hsa_amd_agents_allow_access)(1, &gpus[1], NULL, memory));
	ck_assert_ptr_null(hsa_extras->resolve(0, memory, 64));
	ck_assert_ptr_eq(hsa_extras->resolve(1, memory, 64), memory);
}
END_TEST

START_TEST(an_identical_lock_is_counted)
{
	start_runtime();
	char *page = map_pages(1);
	void *agent_address = lock(page, 8);

	ck_assert_ptr_eq(lock(page, 8), agent_address);
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(page));
	ck_assert_ptr_eq(hsa_extras->resolve(0, agent_address, 8), page);
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(page));
	ck_assert_ptr_null(hsa_extras->resolve(0, agent_address, 8));
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "rules");

	tcase_add_loop_test(tests, a_mistake_aborts, 0, COUNT_OF(mistakes));
	tcase_add_test(tests, a_call_in_a_child_aborts);
	tcase_add_test(tests, access_is_granted_by_the_latest_list);
	tcase_add_test(tests, an_identical_lock_is_counted);
}
