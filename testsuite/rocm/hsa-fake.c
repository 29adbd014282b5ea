/* hsa-fake.c - the fake HSA runtime catches the mistakes that the other suites rely on it for. */
#include "faked.h"

static void start_runtime(void)
{
	load_fakes("hsa");
	ck_assert_hsa(HSA(hsa_init)());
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
	use_method(BY_DRIVER);
	HSA(hsa_amd_memory_pool_free)(new_block(64, NULL) + 8);
}

static void load_a_destroyed_signal(void)
{
	hsa_signal_t signal;

	ck_assert_hsa(HSA(hsa_signal_create)(1, 0, NULL, &signal));
	HSA(hsa_signal_destroy)(signal);
	HSA(hsa_signal_load_scacquire)(signal);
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

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "rules");

	tcase_add_loop_test(tests, a_mistake_aborts, 0, COUNT_OF(mistakes));
	tcase_add_test(tests, a_call_in_a_child_aborts);
}
