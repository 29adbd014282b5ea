/* shortage.c - what the library does when malloc fails it or the runtime.
 *
 * The argument names the case. */
#define _GNU_SOURCE 1

#include <dlfcn.h>
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { SIZE = 1000, MORE_THAN_BUCKETS = 3000, GNU_PINNED_MEM_ALLOC = 200 };

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static const char *victim; /* part of a library's name */
static int calls_left;

static bool is_due(const void *caller)
{
	Dl_info file;

	return victim && dladdr(caller, &file) && strstr(file.dli_fname, victim) &&
	       --calls_left == 0;
}

void *malloc(size_t size)
{
	return is_due(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return is_due(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
	return is_due(__builtin_return_address(0)) ? NULL : __libc_realloc(block, size);
}

static void fail_call(const char *library, int nth)
{
	victim = library;
	calls_left = nth;
}

static omp_allocator_handle_t pinned_in(omp_memspace_handle_t space)
{
	omp_alloctrait_t traits[] = { { omp_atk_pinned, omp_atv_true },
				      { omp_atk_fallback, omp_atv_null_fb } };

	return omp_init_allocator(space, 2, traits);
}

static omp_allocator_handle_t new_pinned(void)
{
	return pinned_in(omp_default_mem_space);
}

/* The allocator's record, and then an entry of the table, which only a key in a used bucket needs.
 */
static bool creating_fails_and_recovers(void)
{
	for (int nth = 1; nth <= 2; nth++) {
		int made = 0;

		do
			fail_call("libpinalloc-omp", nth);
		while (new_pinned() != omp_null_allocator && ++made < MORE_THAN_BUCKETS);
		if (made == MORE_THAN_BUCKETS)
			return false;
	}
	return omp_alloc(SIZE, new_pinned());
}

static bool failed_move_keeps_the_block(void)
{
	omp_allocator_handle_t pinned = new_pinned();
	char *block = omp_alloc(1, omp_default_mem_alloc);

	*block = 'x';
	fail_call("libgomp", 1);
	if (omp_realloc(block, SIZE, pinned, omp_default_mem_alloc))
		return false;
	block = omp_realloc(block, SIZE, pinned, omp_default_mem_alloc);
	return block && *block == 'x';
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	bool is_good;

	if (strcmp(name, "create") == 0) {
		is_good = creating_fails_and_recovers();
	} else if (strcmp(name, "move") == 0) {
		is_good = failed_move_keeps_the_block();
	} else if (strcmp(name, "space") == 0) {
		is_good = pinned_in(omp_high_bw_mem_space) != omp_null_allocator;
	} else {
		fail_call("libpinalloc-omp", 1);
		is_good = omp_alloc(SIZE, (omp_allocator_handle_t)GNU_PINNED_MEM_ALLOC);
	}
	puts(is_good ? "good" : "bad");
	return 0;
}
