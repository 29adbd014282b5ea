/* scenario.c - run each test in a fresh process that has the malloc replacement preloaded. */
#include "scenario.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRELOAD_FILE TEST_BUILD_DIR "/.libs/libpinalloc-preload.so"
#define ON_USE_FILE TEST_BUILD_DIR "/.libs/libpinalloc-on-use.so"
#define CHOSEN_SCENARIO "TEST_SCENARIO"

enum { DEADLOCK_SECONDS = 30 };

struct family heap = { malloc,        free,     calloc, realloc, posix_memalign,
		       aligned_alloc, memalign, valloc, pvalloc, malloc_usable_size };

static const struct scenario *table;

static const struct scenario *current;

static const char *file_for(const struct scenario *scenario)
{
	return scenario->is_on_use ? ON_USE_FILE : PRELOAD_FILE;
}

bool is_on_use(void)
{
	return current->is_on_use;
}

static void execute_again(void *arg)
{
	const struct scenario *scenario = arg;
	char libraries[2 * PATH_MAX];
	char settings[256];
	char *rest = settings;

	snprintf(libraries, sizeof(libraries), "%s %s", file_for(scenario),
		 scenario->also_preload ?: "");
	snprintf(settings, sizeof(settings), "%s", scenario->settings ?: "");
	unsetenv("PINALLOC_PLUGINS");
	for (char *setting; (setting = strtok_r(rest, " ", &rest));)
		putenv(setting);
	setenv("LD_PRELOAD", libraries, 1);
	setenv(CHOSEN_SCENARIO, scenario->name, 1);
	setenv("CK_FORK", "no", 1);
	setenv("CK_VERBOSITY", "normal", 1);
	alarm(DEADLOCK_SECONDS);
	execl("/proc/self/exe", "exe", NULL);
	ck_abort_msg("cannot execute the test again: error %d", errno);
}

START_TEST(launch)
{
	in_child(execute_again, (void *)&table[_i]);
}
END_TEST

START_TEST(perform)
{
	Dl_info owner;

	ck_assert(dladdr(must_find(RTLD_DEFAULT, "malloc"), &owner));
	current = &table[_i];
	ck_assert_str_eq(owner.dli_fname, file_for(current));
	current->run();
}
END_TEST

/* An emulator answers for the program under the first name only. */
static bool is_emulated(void)
{
	char claimed[PATH_MAX] = "";
	char actual[PATH_MAX] = "";

	return readlink("/proc/self/exe", claimed, sizeof(claimed) - 1) > 0 &&
	       readlink("/proc/thread-self/exe", actual, sizeof(actual) - 1) > 0 &&
	       strcmp(claimed, actual) != 0;
}

void add_scenarios(Suite *suite, const struct scenario *scenarios, int count)
{
	const char *chosen = getenv(CHOSEN_SCENARIO);

	if (has_sanitizer())
		skip_program("a sanitizer owns malloc");
	if (is_emulated())
		skip_program("under an emulator, a program cannot preload a library into itself");
	if (!chosen && !can_lock(USERS_LIMIT, "the malloc replacement"))
		skip_program("the memlock limit is too low");
	table = scenarios;
	for (int i = 0; i < count; i++) {
		if (!chosen)
			tcase_add_loop_test(add_case(suite, table[i].name), launch, i, i + 1);
		else if (strcmp(chosen, table[i].name) == 0)
			tcase_add_loop_test(add_case(suite, table[i].name), perform, i, i + 1);
	}
}

void *must_find(void *library, const char *name)
{
	void *symbol = dlsym(library, name);

	ck_require(symbol, "%s", dlerror());
	return symbol;
}

void *must_open(const char *path, int flags)
{
	void *library = dlopen(path, RTLD_NOW | flags);

	ck_require(library, "%s", dlerror());
	return library;
}

/* libc's table leads to our functions, but that of a second copy still tells where its own are. */
static void *find_in_libc(void *copy, const char *name)
{
	return (char *)gnu_get_libc_version +
	       ((char *)must_find(copy, name) - (char *)must_find(copy, "gnu_get_libc_version"));
}

struct family glibc_family(void)
{
	void *copy = must_succeed(dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW));

#define FROM_LIBC(name) .name = find_in_libc(copy, #name)
	return (struct family){ FROM_LIBC(malloc),         FROM_LIBC(free),
				FROM_LIBC(calloc),         FROM_LIBC(realloc),
				FROM_LIBC(posix_memalign), FROM_LIBC(aligned_alloc),
				FROM_LIBC(memalign),       FROM_LIBC(valloc),
				FROM_LIBC(pvalloc),        FROM_LIBC(malloc_usable_size) };
}

char *must_malloc(size_t size)
{
	char *block = heap.malloc(size);

	ck_require(block, "malloc(%zu) failed", size);
	return block;
}

bool is_ours(const void *block)
{
	return pin_state(block) != PIN_STATE_UNKNOWN;
}

void exercise_heap(void)
{
	for (size_t size = 1; size <= LARGE; size *= 5) {
		char *block = heap.calloc(1, size);

		ck_require(is_ours(block) && is_zeroed(block, size), "calloc(1, %zu)", size);
		fill_pattern(block, size, size);
		block = heap.realloc(block, 2 * size);
		ck_require(is_ours(block) && has_pattern(block, size, size), "realloc(%zu)", size);
		heap.free(block);
	}
}

/* A folder has a link for each folder in it, and two more. */
int count_threads(void)
{
	struct stat tasks;

	ck_require(stat("/proc/self/task", &tasks) == 0, "stat: error %d", errno);
	return (int)tasks.st_nlink - 2;
}

size_t resident_bytes(const void *block, size_t size)
{
	return resident_pages(block, size) * page_size();
}

void nap(void)
{
	usleep(1000);
}
