/* scenario.h - run each test in a fresh process that has the malloc replacement preloaded.
 *
 * The replacement reads its settings before main, and a forked process has an
 * inherited heap, so each test executes its own program again.  A passing ck_assert
 * calls malloc; where that would matter, use ck_require. */
#ifndef TEST_PRELOAD_SCENARIO_H
#define TEST_PRELOAD_SCENARIO_H

#include "support/helpers.h"

#define MODULE_FILE TEST_BUILD_DIR "/testsuite/preload/.libs/module.so"

/* An ordinary user's memlock limit.  No scenario needs more. */
#define USERS_LIMIT (8 * MIB)

/* Past what a thread cache holds. */
#define LARGE (512 * KIB)

struct scenario {
	const char *name;
	void (*run)(void);
	const char *settings;     /* NAME=value, parted by spaces */
	const char *also_preload; /* its constructor runs before the replacement's */
	bool is_on_use;           /* under the replacement that pins on use */
};

#define SCENARIO(function, ...)                                 \
	{                                                       \
		.name = #function, .run = function, __VA_ARGS__ \
	}

/* Two scenarios: one for each replacement. */
#define UNDER_BOTH(function, ...)                                                            \
	SCENARIO(function, __VA_ARGS__),                                                     \
	{                                                                                    \
		.name = #function "_on_use", .run = function, .is_on_use = true, __VA_ARGS__ \
	}

/* Whether the scenario at work is such a one. */
bool is_on_use(void);

/* Once, from add_tests().  CK_RUN_CASE chooses a scenario by its name. */
void add_scenarios(Suite *suite, const struct scenario *scenarios, int count);

/* The family behind pointers, so that the compiler neither drops calls nor objects to them. */
struct family {
	void *(*malloc)(size_t);
	void (*free)(void *);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	int (*posix_memalign)(void **, size_t, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	void *(*memalign)(size_t, size_t);
	void *(*valloc)(size_t);
	void *(*pvalloc)(size_t);
	size_t (*malloc_usable_size)(void *);
};

extern struct family heap; /* what the program's calls reach */
struct family glibc_family(void);

__attribute__((returns_nonnull)) void *must_find(void *library, const char *name);
__attribute__((returns_nonnull)) void *must_open(const char *path, int flags);
__attribute__((returns_nonnull)) char *must_malloc(size_t size);

bool is_ours(const void *block);

/* Allocates, checks and frees blocks of many sizes. */
void exercise_heap(void);

/* Neither calls malloc. */
int count_threads(void);
size_t resident_bytes(const void *block, size_t size);

/* Sleeps until the condition holds, without calling malloc.  The bound only ends a hang. */
#define await(condition)                                                       \
	for (int naps = 0; !(condition); naps++) {                             \
		ck_require(naps < 10000, "waited in vain for %s", #condition); \
		nap();                                                         \
	}

void nap(void);

#endif
