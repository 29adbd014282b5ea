/* other-libcs.c - the malloc replacement, which is linked in, over other C libraries. */
#include "inject.h"

#include <gnu/libc-version.h>
#include <unistd.h>

#define HIDDEN_FUNCTION "TEST_HIDDEN_FUNCTION"

static const char *version;

WRAPPER(const char *, gnu_get_libc_version, (void))
{
	return version ?: __real_gnu_get_libc_version();
}

WRAPPER(void *, pin_find_next, (const char *name))
{
	const char *hidden = getenv(HIDDEN_FUNCTION);

	return hidden && strcmp(name, hidden) == 0 ? NULL : __real_pin_find_next(name);
}

START_TEST(odd_alignment_is_refused_from_glibc_2_38)
{
	static const char *const versions[] = { "2.9", "2.37", "2.38", "2.100" };
	volatile size_t odd_alignment = 48;

	version = versions[_i];
	errno = 0;
	void *block = aligned_alloc(odd_alignment, 96);
	int error = errno;

	ck_assert(_i < 2 ? block && (uintptr_t)block % 64 == 0 : !block && error == EINVAL);
	free(block);
}
END_TEST

static void start_without(void *function)
{
	setenv(HIDDEN_FUNCTION, function, 1);
	execl("/proc/self/exe", "exe", NULL);
}

START_TEST(missing_function_ends_the_program_at_its_start)
{
	assert_aborts(start_without, "malloc_trim", "the C library has no malloc_trim");
}
END_TEST

void add_tests(Suite *suite)
{
	if (getenv(HIDDEN_FUNCTION))
		skip_program("the missing function went unnoticed");
	TCase *tcase = add_case(suite, "libc");

	tcase_add_loop_test(tcase, odd_alignment_is_refused_from_glibc_2_38, 0, 4);
	tcase_add_test(tcase, missing_function_ends_the_program_at_its_start);
}
