/* checker.c - annotations for AddressSanitizer and Valgrind. */
#include "heap/checker.h"

#ifdef HAVE_VALGRIND_MEMCHECK_H
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_NOACCESS(base, size) (void)0
#define VALGRIND_MAKE_MEM_DEFINED(base, size) (void)0
#define VALGRIND_MALLOCLIKE_BLOCK(block, size, red_zone, is_zero) (void)(is_zero)
#define VALGRIND_RESIZEINPLACE_BLOCK(block, old_size, size, red_zone) (void)0
#define VALGRIND_FREELIKE_BLOCK(block, red_zone) (void)0
#endif

void __asan_poison_memory_region(const volatile void *base, size_t size) __attribute__((weak));
void __asan_unpoison_memory_region(const volatile void *base, size_t size) __attribute__((weak));

bool pin_checker_is_present(void)
{
	static _Atomic enum { UNKNOWN, ABSENT, PRESENT } answer;

	if (unlikely(pin_load(&answer) == UNKNOWN))
		pin_store(&answer,
			  __asan_poison_memory_region || RUNNING_ON_VALGRIND ? PRESENT : ABSENT);
	return pin_load(&answer) == PRESENT;
}

static void poison(void *base, size_t size)
{
	if (__asan_poison_memory_region)
		__asan_poison_memory_region(base, size);
}

static void unpoison(void *base, size_t size)
{
	if (__asan_unpoison_memory_region)
		__asan_unpoison_memory_region(base, size);
}

void pin_checker_close(const struct pin_pool *pool, void *base, size_t size)
{
	if (!pool->is_checked)
		return;
	poison(base, size);
	VALGRIND_MAKE_MEM_NOACCESS(base, size);
}

void pin_checker_forget(const struct pin_pool *pool, void *base, size_t size)
{
	if (!pool->is_checked)
		return;
	unpoison(base, size);
	VALGRIND_MAKE_MEM_DEFINED(base, size);
}

void pin_checker_allocated(void *block, size_t size, bool is_zero)
{
	unpoison(block, size);
	VALGRIND_MALLOCLIKE_BLOCK(block, size, 0, is_zero);
}

void pin_checker_resized(void *block, size_t old_size, size_t size)
{
	poison(block, pin_round_up(old_size, PIN_LEAST_ALIGNMENT));
	unpoison(block, size);
	VALGRIND_RESIZEINPLACE_BLOCK(block, old_size, size, 0);
}

void pin_checker_freed(void *block, size_t usable_size)
{
	poison(block, usable_size);
	VALGRIND_FREELIKE_BLOCK(block, 0);
}
