/* main.c - run a program's suite in a clean environment. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77, TIMEOUT_SECONDS = 120 };

TCase *add_case(Suite *suite, const char *name)
{
	TCase *tcase = tcase_create(name);

	tcase_set_timeout(tcase, TIMEOUT_SECONDS);
	suite_add_tcase(suite, tcase);
	return tcase;
}

void skip_program(const char *why)
{
	printf("skipped: %s\n", why);
	exit(EXIT_SKIPPED);
}

pin_stats_t current_stats(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	ck_assert_int_eq(pin_get_stats(&stats), 0);
	return stats;
}

pin_info_t query_block(const void *address)
{
	pin_info_t info = { .struct_size = sizeof(info) };

	ck_assert_msg(pin_query(address, &info) == 0, "%s", pin_last_error());
	return info;
}

uint64_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (*seed ^ (*seed >> 29)) * 0x9e3779b97f4a7c15U >> 11;
}

static void clear_settings(void)
{
	for (char **entry = environ; *entry;) {
		if (strncmp(*entry, "PINALLOC_", strlen("PINALLOC_")) != 0) {
			entry++;
			continue;
		}
		char *name = strndup(*entry, strcspn(*entry, "="));

		unsetenv(name);
		free(name);
		entry = environ;
	}
	setenv("PINALLOC_PLUGINS", "none", 1);
	setenv("PINALLOC_PLUGIN_PATH", TEST_BUILD_DIR "/plugins/.libs", 1);
}

int main(int argc, char **argv)
{
	Suite *suite = suite_create(argc > 0 ? basename(argv[0]) : "pinalloc");

	clear_settings();
	add_tests(suite);
	fflush(stdout);

	SRunner *runner = srunner_create(suite);

	srunner_run_all(runner, CK_ENV);
	int failed = srunner_ntests_failed(runner);
	int run = srunner_ntests_run(runner);

	srunner_free(runner);
	if (run == 0)
		return EXIT_SKIPPED;
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
