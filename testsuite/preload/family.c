/* family.c - the malloc family must answer as glibc's does, with blocks that are pinned. */
#include "new.h"
#include "scenario.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>

#define TOO_LARGE ((size_t)PTRDIFF_MAX + 1)

static const size_t sizes[] = { 0,
				1,
				15,
				16,
				17,
				24,
				100,
				4095,
				4096,
				4097,
				32 * KIB,
				65537,
				262145,
				MIB,
				(size_t)1 << 62,
				TOO_LARGE,
				TOO_LARGE - 1,
				SIZE_MAX - 4096,
				SIZE_MAX };
static const size_t alignments[] = { 0,
				     1,
				     2,
				     4,
				     8,
				     16,
				     24,
				     32,
				     48,
				     64,
				     1000,
				     4096,
				     8192,
				     64 * KIB,
				     4 * MIB,
				     TOO_LARGE,
				     TOO_LARGE + 1,
				     SIZE_MAX };

enum call { MALLOC, CALLOC, REALLOC, VALLOC, PVALLOC, MEMALIGN, ALIGNED, POSIX, CALL_COUNT };

static void *call_posix_memalign(const struct family *family, size_t alignment, size_t size)
{
	void *block = &block;
	int error = family->posix_memalign(&block, alignment, size);

	ck_require(!error || block == &block, "a failed posix_memalign changed its result");
	errno = error;
	return error ? NULL : block;
}

static void *make_call(const struct family *family, enum call call, size_t alignment, size_t size)
{
	errno = 0;
	switch (call) {
	case MALLOC:
		return family->malloc(size);
	case CALLOC:
		return family->calloc(size, 1);
	case REALLOC:
		return family->realloc(NULL, size);
	case VALLOC:
		return family->valloc(size);
	case PVALLOC:
		return family->pvalloc(size);
	case MEMALIGN:
		return family->memalign(alignment, size);
	case ALIGNED:
		return family->aligned_alloc(alignment, size);
	default:
		return call_posix_memalign(family, alignment, size);
	}
}

static void check_block(void *block, enum call call, size_t alignment, size_t size)
{
	size_t usable = heap.malloc_usable_size(block);
	size_t boundary = call == VALLOC || call == PVALLOC ? page_size() : 16;

	while (boundary < alignment)
		boundary *= 2;
	if (call == PVALLOC)
		size += -size % page_size();
	ck_require(is_ours(block) && usable >= size && (uintptr_t)block % boundary == 0 &&
			   (call != CALLOC || is_zeroed(block, size)),
		   "call %d, alignment %zu, size %zu: %zu bytes at %p", call, alignment, size,
		   usable, block);
	memset(block, 0xa5, usable);
}

/* With several blocks at once, as the first of a slab is aligned to anything. */
static void compare(const struct family *glibc, enum call call, size_t alignment, size_t size)
{
	void *model = make_call(glibc, call, alignment, size);
	int models_error = errno;
	void *blocks[3];

	for (int i = 0; i < COUNT_OF(blocks); i++) {
		blocks[i] = make_call(&heap, call, alignment, size);
		ck_require(model ? blocks[i] != NULL : !blocks[i] && errno == models_error,
			   "call %d, alignment %zu, size %zu: %p and %d, but glibc gives %p and %d",
			   call, alignment, size, blocks[i], errno, model, models_error);
		if (blocks[i])
			check_block(blocks[i], call, alignment, size);
	}
	for (int i = 0; i < COUNT_OF(blocks); i++)
		heap.free(blocks[i]);
	glibc->free(model);
}

static void answers_as_glibc_does(void)
{
	struct family glibc = glibc_family();

	for (enum call call = 0; call < CALL_COUNT; call++)
		for (int i = 0; i < (call < MEMALIGN ? 1 : COUNT_OF(alignments)); i++)
			for (int j = 0; j < COUNT_OF(sizes); j++)
				compare(&glibc, call, alignments[i], sizes[j]);
}

static void aligns_every_size_class(void)
{
	struct family glibc = glibc_family();

	for (size_t alignment = 32; alignment <= 8 * KIB; alignment *= 2)
		for (size_t size = 1; size < LARGE; size += size / 16 + 1)
			compare(&glibc, MEMALIGN, alignment, size);
}

static void blocks_are_locked(void)
{
	for (enum call call = 0; call < CALL_COUNT; call++) {
		for (size_t size = 1; size <= 2 * MIB; size *= 8) {
			void *block = make_call(&heap, call, 64, size);

			assert_locked(block, size);
			ck_assert_ptr_eq(query_block(block).block, block);
			ck_assert_ptr_null(query_block(block).allocator);
			heap.free(block);
		}
	}
}

static bool is_live(const void *block)
{
	return pin_query(block, &(pin_info_t){ .struct_size = sizeof(pin_info_t) }) == 0;
}

static void products_may_overflow(void)
{
	void *(*resize_array)(void *, size_t, size_t) = must_find(RTLD_DEFAULT, "reallocarray");
	char *block = resize_array(NULL, 10, 10);

	fill_pattern(block, 100, 1);
	errno = 0;
	ck_require(!heap.calloc(TOO_LARGE + 1, 2) && errno == ENOMEM, "calloc");
	errno = 0;
	ck_require(!resize_array(block, TOO_LARGE + 1, 2) && errno == ENOMEM, "reallocarray");
	block = resize_array(block, 1000, 1000);
	ck_assert(has_pattern(block, 100, 1));
	ck_assert_uint_ge(heap.malloc_usable_size(block), 1000000);
	ck_require(!resize_array(block, 0, SIZE_MAX) && !is_live(block), "no elements must free");
	ck_assert(is_ours(heap.calloc(0, SIZE_MAX)));
}

static void realloc_keeps_contents(void)
{
	uint64_t seed = 1;
	size_t size = 1;
	char *block = must_malloc(size);

	for (uint64_t round = 0; round < 2000; round++) {
		size_t wanted = random_size(&seed, MIB);

		fill_pattern(block, size, round);
		errno = 0;
		ck_require(!heap.realloc(block, round % 2 ? SIZE_MAX : TOO_LARGE / 2) &&
				   errno == ENOMEM,
			   "an impossible size must fail");
		block = heap.realloc(block, wanted);
		ck_require(is_ours(block) && heap.malloc_usable_size(block) >= wanted &&
				   has_pattern(block, size < wanted ? size : wanted, round),
			   "from %zu to %zu bytes", size, wanted);
		size = wanted;
	}
	ck_require(!heap.realloc(block, 0) && !is_live(block), "a size of 0 must free");
}

static void every_free_frees_and_keeps_errno(void)
{
	void (*sized)(void *, size_t) = must_find(RTLD_DEFAULT, "free_sized");
	void (*aligned)(void *, size_t, size_t) = must_find(RTLD_DEFAULT, "free_aligned_sized");
	void (*obsolete)(void *) = must_find(RTLD_DEFAULT, "cfree");

	for (size_t size = 64; size <= 2 * MIB; size *= 8) {
		void *blocks[] = { must_malloc(size), must_malloc(size),
				   heap.aligned_alloc(64, size), must_malloc(size) };

		errno = EDOM;
		heap.free(blocks[0]);
		sized(blocks[1], size);
		aligned(blocks[2], 64, size);
		obsolete(blocks[3]);
		ck_require(errno == EDOM, "errno became %d", errno);
		for (int i = 0; i < COUNT_OF(blocks); i++)
			ck_require(!is_live(blocks[i]), "free number %d of %zu bytes", i, size);
	}
	heap.free(NULL);
	sized(NULL, 0);
	aligned(NULL, 64, 0);
	ck_assert_uint_eq(heap.malloc_usable_size(NULL), 0);
}

static void trim_unlocks_what_is_free(void)
{
	heap.free(must_malloc(3 * MIB));
	size_t before = locked_bytes();

	ck_assert_int_eq(malloc_trim(0), 1);
	ck_assert_uint_le(locked_bytes() + 3 * MIB, before + 64 * KIB);
	exercise_heap();
}

static void serves_new_and_delete(void)
{
	ck_assert_pstr_eq(try_new_and_delete(), NULL);
}

static void foreign_pointers_go_to_glibc(void)
{
	struct family glibc = glibc_family();
	char *block = glibc.malloc(100);

	ck_assert(!is_ours(block));
	ck_assert_uint_eq(heap.malloc_usable_size(block), glibc.malloc_usable_size(block));
	heap.free(block);
	ck_assert_ptr_eq(glibc.malloc(100), block);
	fill_pattern(block, 100, 1);
	block = heap.realloc(block, 64 * MIB);
	ck_assert(has_pattern(block, 100, 1));
	heap.free(block);
	ck_assert(!is_mapped(block + 32 * MIB));
}

static void takes_blocks_of_pin_alloc(void)
{
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, LARGE });

	for (int round = 0; round < 10; round++) {
		char *block = heap.realloc(must_alloc(100, allocator), LARGE / 2);

		ck_assert_ptr_eq(query_block(block).allocator, allocator);
		ck_assert_uint_ge(heap.malloc_usable_size(block), LARGE / 2);
		heap.free(block);
	}
}

static void a_block_of_pin_alloc_stays_out_of_mallocs_cache(void)
{
	for (int round = 0; round < 10; round++) {
		char *foreign = must_alloc(100, NULL);

		heap.free(must_malloc(100));
		heap.free(foreign);
		ck_require(must_malloc(100) != foreign, "malloc gave a block of pin_alloc's pool");
	}
}

static void assert_kept_out_of_use(const char *held, size_t size)
{
	char *others[4];

	for (int i = 0; i < COUNT_OF(others); i++) {
		others[i] = must_malloc(size);
		ck_assert(!ranges_overlap(others[i], size, held, size));
	}
	for (int i = 0; i < COUNT_OF(others); i++)
		heap.free(others[i]);
	malloc_trim(0);
	assert_locked(held, size);
}

static void holds_outlast_free_and_realloc(void)
{
	for (size_t size = 16; size <= LARGE; size *= 32) {
		atomic_bool is_done = false;
		char *freed = must_malloc(size);
		char *resized = must_malloc(size);

		assert_ok(pin_hold(freed + size / 2, flag_is_set, &is_done));
		assert_ok(pin_hold(resized, flag_is_set, &is_done));
		heap.free(freed);
		ck_assert_ptr_ne(heap.realloc(resized, size - 1), resized);
		assert_kept_out_of_use(freed, size);
		assert_kept_out_of_use(resized, size);
		ck_assert_uint_ge(current_stats().held_bytes, 2 * size);
		is_done = true;
		assert_ok(pin_wait_holds());
		ck_assert_uint_eq(current_stats().held_bytes, 0);
	}
}

static int allocate_and_end(void *unused)
{
	(void)unused;
	heap.free(must_malloc(2 * LARGE));
	return 1;
}

static void malloc_collects_ended_holds(void)
{
	for (int round = 0; round < 100; round++) {
		char *block = must_malloc(LARGE);

		assert_ok(pin_hold(block, allocate_and_end, NULL));
		heap.free(block);
	}
	ck_assert_uint_lt(status_bytes("VmHWM"), 50 * LARGE);
}

static void free_twice(void *block)
{
	heap.free(block);
	heap.free(block);
}

static void resize_after_free(void *block)
{
	heap.free(block);
	heap.realloc(block, 1);
}

static void measure(void *block)
{
	heap.malloc_usable_size(block);
}

static void misuse_is_named(void)
{
	for (size_t size = 64; size <= LARGE; size *= 64) {
		char *block = must_malloc(size);

		/* Neighbours keep the region from being released with the block. */
		must_malloc(size);
		assert_aborts(free_twice, block, "double free");
		assert_aborts(resize_after_free, block, "pinalloc: realloc(");
		assert_aborts(heap.free, block + 16, "interior pointer, 16 bytes into");
		assert_aborts(measure, block + 16, "interior pointer");
	}
}

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(answers_as_glibc_does),
		SCENARIO(aligns_every_size_class),
		SCENARIO(blocks_are_locked),
		SCENARIO(products_may_overflow),
		SCENARIO(realloc_keeps_contents),
		SCENARIO(every_free_frees_and_keeps_errno),
		SCENARIO(trim_unlocks_what_is_free),
		SCENARIO(serves_new_and_delete),
		SCENARIO(foreign_pointers_go_to_glibc),
		SCENARIO(takes_blocks_of_pin_alloc, .settings = "PINALLOC_PLUGINS=none"),
		SCENARIO(a_block_of_pin_alloc_stays_out_of_mallocs_cache),
		SCENARIO(holds_outlast_free_and_realloc),
		SCENARIO(malloc_collects_ended_holds),
		SCENARIO(misuse_is_named),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
