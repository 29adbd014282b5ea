/* limits.c - the verdict of `pinalloc info` on machines that a test cannot set up. */
#include "support/support.h"
#include "tool/info/survey.h"

static struct survey survey;

static void describe_roomy_machine(void)
{
	survey = (struct survey){ .budget = 58 * GIB };
	survey.machine.memlock = survey.machine.memlock_hard = SIZE_MAX;
	survey.machine.memory = (struct memory_limits){ .machine_total = 64 * GIB,
							.machine_available = 60 * GIB,
							.cgroup_limit = SIZE_MAX,
							.cgroup_available = SIZE_MAX };
}

static void assert_verdict(enum limit limit, size_t pinnable, int remedy_count)
{
	judge_limits(&survey);
	ck_assert_int_eq(survey.limit, limit);
	ck_assert_uint_eq(survey.pinnable, pinnable);
	ck_assert_int_eq(survey.remedy_count, remedy_count);
}

START_TEST(plenty_needs_no_remedy)
{
	survey.machine.memlock = 8 * MIB;
	survey.machine.memlock_is_lifted = true;
	assert_verdict(LIMIT_MEMORY, 58 * GIB, 0);
}
END_TEST

START_TEST(default_budget_is_blamed_on_the_cgroup)
{
	survey.machine.memory.cgroup_limit = 512 * MIB;
	survey.machine.memory.cgroup_available = 500 * MIB;
	survey.budget = 460 * MIB;
	assert_verdict(LIMIT_CGROUP, 460 * MIB, 4);
	ck_assert_contains(survey.remedies[1].action, "MemoryMax");
}
END_TEST

START_TEST(full_cgroup_decides)
{
	survey.machine.memory.cgroup_limit = 100 * GIB;
	survey.machine.memory.cgroup_available = 10 * MIB;
	assert_verdict(LIMIT_CGROUP, 10 * MIB, 4);
}
END_TEST

START_TEST(full_machine_decides)
{
	survey.machine.memory.machine_available = 100 * MIB;
	assert_verdict(LIMIT_MEMORY, 100 * MIB, 1);
}
END_TEST

START_TEST(soft_limit_is_raised_without_root)
{
	survey.machine.memlock = 8 * MIB;
	survey.machine.memlock_hard = _i ? 4 * GIB : SIZE_MAX;
	assert_verdict(LIMIT_MEMLOCK, 8 * MIB, 4);
	ck_assert_str_eq(survey.remedies[0].action,
			 _i ? "ulimit -l \"$(ulimit -H -l)\"" : "ulimit -l unlimited");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *limits = add_case(suite, "limits");

	tcase_add_checked_fixture(limits, describe_roomy_machine, NULL);
	tcase_add_test(limits, plenty_needs_no_remedy);
	tcase_add_test(limits, default_budget_is_blamed_on_the_cgroup);
	tcase_add_test(limits, full_cgroup_decides);
	tcase_add_test(limits, full_machine_decides);
	tcase_add_loop_test(limits, soft_limit_is_raised_without_root, 0, 2);
}
