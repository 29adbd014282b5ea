/* helpers.c - shorthands for the suites that test the core through its public header. */
#include "helpers.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* A prime, so that the pattern never lines up with a page or a size class. */
enum { PATTERN_PERIOD = 4099 };

static unsigned char pattern[2 * PATTERN_PERIOD];

__attribute__((constructor)) static void make_pattern(void)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < PATTERN_PERIOD; i++)
		pattern[i] = pattern[i + PATTERN_PERIOD] = 1 + next_random(&seed) % UINT8_MAX;
}

static size_t chunk_at(size_t offset, size_t size)
{
	return size - offset < PATTERN_PERIOD ? size - offset : PATTERN_PERIOD;
}

void fill_pattern(void *block, size_t size, uint64_t tag)
{
	for (size_t at = 0; at < size; at += PATTERN_PERIOD)
		memcpy((char *)block + at, pattern + tag % PATTERN_PERIOD, chunk_at(at, size));
}

static bool repeats(const char *block, size_t size, const unsigned char *period)
{
	for (size_t at = 0; at < size; at += PATTERN_PERIOD)
		if (memcmp(block + at, period, chunk_at(at, size)) != 0)
			return false;
	return true;
}

bool has_pattern(const void *block, size_t size, uint64_t tag)
{
	return repeats(block, size, pattern + tag % PATTERN_PERIOD);
}

bool is_zeroed(const void *block, size_t size)
{
	static const unsigned char zeroes[PATTERN_PERIOD];

	return repeats(block, size, zeroes);
}

void *must_succeed(void *result)
{
	ck_require(result, "%s", pin_last_error());
	return result;
}

char *must_alloc(size_t size, pin_allocator_t *allocator)
{
	char *block = pin_alloc(size, allocator);

	ck_require(block, "%zu bytes: %s", size, pin_last_error());
	return block;
}

bool ranges_overlap(const void *one, size_t one_size, const void *other, size_t other_size)
{
	return (uintptr_t)one < (uintptr_t)other + other_size &&
	       (uintptr_t)other < (uintptr_t)one + one_size;
}

size_t random_size(uint64_t *seed, size_t largest)
{
	uint64_t bits = 64 - (uint64_t)__builtin_clzll(largest);
	size_t floor = (size_t)1 << next_random(seed) % bits;
	size_t size = floor + next_random(seed) % floor;

	return size < largest ? size : largest;
}

void assert_locked(const void *block, size_t size)
{
	ck_require(pin_state(block) == PIN_STATE_LOCKED &&
			   pin_state((const char *)block + size - 1) == PIN_STATE_LOCKED,
		   "%zu bytes at %p are in state %d", size, block, pin_state(block));
	ck_require(kernel_has_locked(block, size), "the kernel has not locked %zu bytes at %p",
		   size, block);
}

size_t locked_bytes(void)
{
	return status_bytes("VmLck");
}

bool has_red_zones(void)
{
	return dlsym(RTLD_DEFAULT, "__asan_init");
}

bool has_sanitizer(void)
{
	return has_red_zones() || dlsym(RTLD_DEFAULT, "__tsan_init");
}

bool runs_if(bool condition, const char *what, const char *need)
{
	if (!condition)
		printf("skipped: %s: needs %s\n", what, need);
	return condition;
}

pthread_t start_thread(void *(*body)(void *), void *arg)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, body, arg);

	ck_require(error == 0, "pthread_create: error %d", error);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;
	int error = pthread_join(thread, &result);

	ck_require(error == 0, "pthread_join: error %d", error);
	return result;
}

void assert_clean_exit(pid_t child)
{
	int status;

	ck_require(child > 0 && waitpid(child, &status, 0) == child, "no child: error %d", errno);
	ck_require(status == 0, "the child ended with status %#x", status);
}

void in_child(void (*action)(void *), void *arg)
{
	pid_t child = fork();

	if (child == 0) {
		action(arg);
		_exit(0);
	}
	assert_clean_exit(child);
}

char *map_pages(size_t count)
{
	char *pages = mmap(NULL, count * page_size(), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(pages, MAP_FAILED);
	return pages;
}

int flag_is_set(void *flag)
{
	return atomic_load((atomic_bool *)flag);
}
