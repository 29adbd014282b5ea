/* allocators.c - making and destroying allocators, and what their traits do. */
#include "support/plugin-helpers.h"

enum { MAX_ALLOCATORS = 32000, MAX_COUNTED_ALLOCATORS = 16000 };

static const size_t sizes[] = { 24, 3000, 100 * KIB };

static const pin_trait_t good_traits[] = {
	{ PIN_ATK_SYNC_HINT, PIN_ATV_CONTENDED },
	{ PIN_ATK_SYNC_HINT, PIN_ATV_UNCONTENDED },
	{ PIN_ATK_SYNC_HINT, PIN_ATV_SERIALIZED },
	{ PIN_ATK_SYNC_HINT, PIN_ATV_PRIVATE },
	{ PIN_ATK_ACCESS, PIN_ATV_ALL },
	{ PIN_ATK_ACCESS, PIN_ATV_MEMSPACE },
	{ PIN_ATK_ACCESS, PIN_ATV_DEVICE },
	{ PIN_ATK_ACCESS, PIN_ATV_CGROUP },
	{ PIN_ATK_ACCESS, PIN_ATV_PTEAM },
	{ PIN_ATK_ACCESS, PIN_ATV_THREAD },
	{ PIN_ATK_ALIGNMENT, 1 },
	{ PIN_ATK_PINNED, PIN_ATV_TRUE },
	{ PIN_ATK_FALLBACK, PIN_ATV_NULL_FB },
	{ PIN_ATK_FALLBACK, PIN_ATV_ABORT_FB },
	{ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB },
};

static const struct {
	pin_trait_t traits[2];
	int error;
	const char *cause;
} bad_traits[] = {
	{ { { 999, 1 } }, EINVAL, "999" },
	{ { { 11, 1 } }, EINVAL, "11" },
	{ { { PIN_ATK_ALIGNMENT, 0 } }, EINVAL, "alignment" },
	{ { { PIN_ATK_ALIGNMENT, 24 } }, EINVAL, "alignment" },
	{ { { PIN_ATK_POOL_SIZE, 0 } }, EINVAL, "pool_size" },
	{ { { PIN_ATK_SYNC_HINT, PIN_ATV_THREAD } }, EINVAL, "sync_hint" },
	{ { { PIN_ATK_ACCESS, PIN_ATV_PRIVATE } }, EINVAL, "access" },
	{ { { PIN_ATK_FALLBACK, PIN_ATV_TRUE } }, EINVAL, "fallback" },
	{ { { PIN_ATK_FALLBACK, ((uintptr_t)1 << 32) + PIN_ATV_NULL_FB } }, EINVAL, "fallback" },
	{ { { PIN_ATK_FALLBACK, PIN_ATV_ALLOCATOR_FB } }, EINVAL, "fb_data" },
	{ { { PIN_ATK_FALLBACK, PIN_ATV_ALLOCATOR_FB }, { PIN_ATK_FB_DATA, 12345 } },
	  EINVAL,
	  "fb_data" },
	{ { { PIN_ATK_PINNED, 2 } }, EINVAL, "pinned" },
	{ { { PIN_ATK_PARTITION, 23 } }, EINVAL, "partition" },
	{ { { PIN_ATK_PARTITION, PIN_ATV_INTERLEAVED }, { PIN_ATK_PART_SIZE, 0 } },
	  EINVAL,
	  "part_size" },
	{ { { PIN_ATK_HUGE_PAGES, PIN_ATV_METHOD_DRIVER } }, EINVAL, "huge_pages" },
	{ { { PIN_ATK_METHOD, PIN_ATV_HUGE_OFF } }, EINVAL, "method" },
	{ { { PIN_ATK_ALIGNMENT, 64 }, { PIN_ATK_ALIGNMENT, 64 } }, EINVAL, "alignment" },
	{ { { PIN_ATK_PINNED, PIN_ATV_DEFAULT }, { PIN_ATK_PINNED, true } }, EINVAL, "pinned" },
	{ { { PIN_ATK_NUMA_NODE, 0 }, { PIN_ATK_PARTITION, PIN_ATV_INTERLEAVED } },
	  EINVAL,
	  "numa_node" },
	{ { { PIN_ATK_PINNED, false }, { PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER } },
	  EINVAL,
	  "pinned" },
	{ { { PIN_ATK_NUMA_NODE, 1000 } }, ENODEV, "1000" },
	{ { { PIN_ATK_PIN_DEVICE, 0 } }, ENODEV, "device" },
	{ { { PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER } }, ENOTSUP, "driver" },
};

START_TEST(good_trait_gives_locked_memory)
{
	pin_allocator_t *allocator = must_succeed(pin_init_allocator(1, &good_traits[_i]));

	ck_assert_uint_eq(locked_bytes(), 0);
	char *block = must_alloc(8, allocator);

	assert_locked(block, 8);
	ck_assert_uint_eq((uintptr_t)block % 16, 0);
}
END_TEST

START_TEST(bad_trait_is_refused_by_name)
{
	const pin_trait_t *traits = bad_traits[_i].traits;

	assert_null(pin_init_allocator(traits[1].key ? 2 : 1, traits), bad_traits[_i].error,
		    bad_traits[_i].cause);
}
END_TEST

START_TEST(bad_trait_list_is_refused)
{
	assert_null(pin_init_allocator(-1, good_traits), EINVAL, "traits");
	assert_null(pin_init_allocator(1, NULL), EINVAL, "traits");
}
END_TEST

START_TEST(every_trait_takes_the_default_value)
{
	const pin_trait_key_t keys[] = {
		PIN_ATK_SYNC_HINT,  PIN_ATK_ALIGNMENT,        PIN_ATK_ACCESS,    PIN_ATK_POOL_SIZE,
		PIN_ATK_FALLBACK,   PIN_ATK_FB_DATA,          PIN_ATK_PINNED,    PIN_ATK_PARTITION,
		PIN_ATK_PIN_DEVICE, PIN_ATK_PREFERRED_DEVICE, PIN_ATK_PART_SIZE, PIN_ATK_NUMA_NODE,
		PIN_ATK_HUGE_PAGES, PIN_ATK_METHOD,
	};
	pin_trait_t traits[COUNT_OF(keys)];

	setenv("PINALLOC_MAX", "1M", 1);
	for (int i = 0; i < COUNT_OF(keys); i++)
		traits[i] = (pin_trait_t){ keys[i], PIN_ATV_DEFAULT };
	pin_allocator_t *allocator = must_succeed(pin_init_allocator(COUNT_OF(traits), traits));

	assert_locked(must_alloc(64, allocator), 64);
	assert_null(pin_alloc(2 * MIB, allocator), ENOMEM, "PINALLOC_MAX");
}
END_TEST

START_TEST(unpinned_allocator_locks_nothing_and_is_no_downgrade)
{
	setenv("PINALLOC_STRICT", "1", 1);
	setenv("PINALLOC_MAX", "4k", 1);
	capture_warnings();
	char *block = must_alloc(sizes[_i], NEW_ALLOCATOR({ PIN_ATK_PINNED, false }));

	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_int_eq(query_block(block).method, PIN_METHOD_NONE);
	ck_assert_uint_ge(current_stats().pageable_bytes, sizes[_i]);
	ck_assert_uint_eq(locked_bytes(), 0);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(method_chooses_how_the_provider_pins)
{
	attach_test_device(-1);
	char *own = must_succeed(pin_aligned_calloc(
		64 * KIB, 1, sizes[_i], NEW_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER })));
	char *registered =
		must_alloc(sizes[_i], NEW_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_REGISTER }));

	ck_assert(is_zeroed(own, sizes[_i]));
	ck_assert_uint_eq((uintptr_t)own % (64 * KIB), 0);
	ck_assert_int_eq(query_block(own).method, PIN_METHOD_DRIVER);
	ck_assert_int_eq(query_block(registered).method, PIN_METHOD_REGISTER);
	ck_assert(toy_covers(&test_device, own, sizes[_i]) &&
		  toy_covers(&test_device, registered, sizes[_i]));
	pin_free(own);
	pin_free(registered);
	assert_nothing_left();
	ck_assert_int_eq(test_device.ranges, 0);
}
END_TEST

START_TEST(pool_size_counts_requested_bytes)
{
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 10 * (sizes[_i] + 1) });
	void *blocks[11];

	for (int round = 0; round < 3; round++) {
		ck_assert_int_eq(alloc_until_refused(blocks, 11, sizes[_i] + 1, allocator), 10);
		assert_null(pin_alloc(1, allocator), ENOMEM, "pool_size");
		free_many(blocks, 10);
	}
}
END_TEST

START_TEST(pool_size_follows_realloc)
{
	size_t size = sizes[_i];
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 4 * size });
	char *block = must_alloc(size, allocator);

	block = must_succeed(pin_realloc(block, 2 * size, NULL));
	assert_null(pin_realloc(block, 4 * size + 1, NULL), ENOMEM, "pool_size");
	block = must_succeed(pin_realloc(block, 2 * size - 1, NULL));
	pin_free(must_alloc(2 * size + 1, allocator));
	assert_null(pin_alloc(2 * size + 2, allocator), ENOMEM, "pool_size");

	must_succeed(pin_realloc(block, size, must_succeed(pin_init_allocator(0, NULL))));
	must_alloc(4 * size, allocator);
	assert_null(pin_alloc(1, allocator), ENOMEM, "pool_size");
}
END_TEST

START_TEST(failed_request_is_not_charged_to_pool_size)
{
	setenv("PINALLOC_MAX", "1M", 1);
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 2 * MIB });

	assert_null(pin_alloc(2 * MIB, allocator), ENOMEM, "PINALLOC_MAX");
	must_alloc(512 * KIB, allocator);
}
END_TEST

static void *take_all_that_fits(void *allocator)
{
	uintptr_t granted = 0;

	while (pin_alloc(100, allocator))
		granted++;
	return (void *)granted;
}

START_TEST(pool_size_is_exact_under_contention)
{
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 100 * 20000 });
	pthread_t threads[4];
	uintptr_t granted = 0;

	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(take_all_that_fits, allocator);
	for (int i = 0; i < COUNT_OF(threads); i++)
		granted += (uintptr_t)join_thread(threads[i]);
	ck_assert_uint_eq(granted, 20000);
}
END_TEST

/* Either side of the number of blocks that an allocator lists. */
START_TEST(destroy_spares_an_address_that_another_has_reused)
{
	pin_allocator_t *doomed = must_succeed(pin_init_allocator(0, NULL));
	void *passed_on = must_alloc(64, doomed);

	pin_free(passed_on);
	ck_assert_ptr_eq(must_alloc(64, NULL), passed_on);
	for (int i = 0; i < _i; i++)
		must_alloc(i % 2 ? 64 : 40 * KIB, doomed);
	pin_destroy_allocator(doomed);
	assert_live_bytes(pin_usable_size(passed_on));
}
END_TEST

START_TEST(destroy_frees_its_blocks_and_no_others)
{
	pin_allocator_t *doomed = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, _i ? GIB : PIN_ATV_DEFAULT });
	pin_allocator_t *other = must_succeed(pin_init_allocator(0, NULL));
	void *kept[30];
	size_t kept_bytes = 0;

	for (int i = 0; i < COUNT_OF(kept); i++) {
		size_t size = sizes[i % COUNT_OF(sizes)];

		must_alloc(size, doomed);
		pin_free(must_alloc(size, doomed));
		kept[i] = must_alloc(size, i % 2 ? other : NULL);
		kept_bytes += pin_usable_size(kept[i]);
		fill_pattern(kept[i], size, (uint64_t)i);
	}
	pin_destroy_allocator(doomed);
	pin_destroy_allocator(NULL);
	pin_destroy_allocator(query_block(kept[0]).allocator);
	assert_live_bytes(kept_bytes);
	for (int i = 0; i < COUNT_OF(kept); i++)
		ck_assert(has_pattern(kept[i], sizes[i % COUNT_OF(sizes)], (uint64_t)i));
	free_many(kept, COUNT_OF(kept));
	assert_nothing_left();
}
END_TEST

START_TEST(ten_thousand_allocators_share_a_pool)
{
	static pin_allocator_t *allocators[10000];

	for (int i = 0; i < COUNT_OF(allocators); i++) {
		allocators[i] = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, _i ? MIB : PIN_ATV_DEFAULT });
		ck_require(pin_state(must_alloc(64, allocators[i])) == PIN_STATE_LOCKED,
			   "unlocked");
	}
	ck_assert_uint_ge(locked_bytes(), 64 * COUNT_OF(allocators));
	ck_assert_uint_lt(locked_bytes(), 16 * MIB);
	for (int i = 0; i < COUNT_OF(allocators); i++)
		pin_destroy_allocator(allocators[i]);
	assert_nothing_left();
}
END_TEST

START_TEST(running_out_of_allocators_is_a_clean_error)
{
	const pin_trait_t trait = { PIN_ATK_POOL_SIZE, _i ? 64 : PIN_ATV_DEFAULT };
	pin_allocator_t *last = NULL;
	int count = 0;

	for (pin_allocator_t *next; (next = pin_init_allocator(1, &trait)); last = next)
		count++;
	ck_assert_int_ge(count, _i ? MAX_COUNTED_ALLOCATORS : MAX_ALLOCATORS);
	assert_null(pin_init_allocator(1, &trait), ENOMEM, "allocators");
	ck_assert_ptr_eq(query_block(must_alloc(64, last)).allocator, last);

	/* The successor must inherit neither the block nor its charge. */
	pin_destroy_allocator(last);
	must_alloc(64, must_succeed(pin_init_allocator(1, &trait)));
	assert_live_bytes(64);
}
END_TEST

/* The lasting blocks decide for how long the others list theirs, and when they search instead. */
START_TEST(destroying_frees_exactly_its_own_blocks_however_many)
{
	static const int counts[] = { 1, 63, 64, 127, 1000, 5000 };
	pin_allocator_t *lasting = must_succeed(pin_init_allocator(0, NULL));
	size_t live = 0;

	for (int i = 0; i < 10000 * _i; i++)
		live += pin_usable_size(must_alloc(16, lasting));
	for (int round = 0; round < COUNT_OF(counts); round++) {
		pin_allocator_t *scratch = must_succeed(pin_init_allocator(0, NULL));

		for (int i = 0; i < counts[round]; i++) {
			pin_free(must_alloc(64, scratch));
			live += i % 8 ? 0 : pin_usable_size(must_alloc(64, lasting));
			must_alloc(i % 500 ? 64 : 40 * KIB, scratch);
		}
		pin_destroy_allocator(scratch);
		assert_live_bytes(live);
	}
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "allocators"))
		return;
	TCase *tcase = add_case(suite, "allocators");

	tcase_add_loop_test(tcase, good_trait_gives_locked_memory, 0, COUNT_OF(good_traits));
	tcase_add_loop_test(tcase, bad_trait_is_refused_by_name, 0, COUNT_OF(bad_traits));
	tcase_add_test(tcase, bad_trait_list_is_refused);
	tcase_add_test(tcase, every_trait_takes_the_default_value);
	tcase_add_loop_test(tcase, unpinned_allocator_locks_nothing_and_is_no_downgrade, 0,
			    COUNT_OF(sizes));
	tcase_add_loop_test(tcase, method_chooses_how_the_provider_pins, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, pool_size_counts_requested_bytes, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, pool_size_follows_realloc, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, failed_request_is_not_charged_to_pool_size);
	tcase_add_test(tcase, pool_size_is_exact_under_contention);
	tcase_add_loop_test(tcase, destroy_spares_an_address_that_another_has_reused, 13, 19);
	tcase_add_loop_test(tcase, destroy_frees_its_blocks_and_no_others, 0, 2);
	tcase_add_loop_test(tcase, ten_thousand_allocators_share_a_pool, 0, 2);
	tcase_add_loop_test(tcase, running_out_of_allocators_is_a_clean_error, 0, 2);
	if (runs_if(!has_red_zones(), "counting tiny blocks", "blocks without red zones"))
		tcase_add_loop_test(tcase, destroying_frees_exactly_its_own_blocks_however_many, 0,
				    2);
}
