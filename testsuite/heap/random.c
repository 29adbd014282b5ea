/* random.c - the seeded model on mlock and on an attached provider. */
#include "support/model.h"
#include "support/plugin-helpers.h"

static void check_locked(const void *block, size_t size)
{
	ck_require(page_is_locked(block) && page_is_locked((const char *)block + size - 1),
		   "%zu bytes at %p are not locked", size, block);
}

static void check_registered(const void *block, size_t size)
{
	ck_require(toy_covers(&test_device, block, size),
		   "%zu bytes at %p are not in one registration", size, block);
}

static struct model_options options_for(int seed)
{
	return (struct model_options){ .seed = (uint64_t)seed,
				       .steps = 20000,
				       .max_size = seed % 2 ? 300 * KIB : 8 * KIB,
				       .max_live = 1536 * KIB,
				       .check_block = check_locked };
}

START_TEST(model_holds_with_mlock)
{
	struct model_options options = options_for(_i);

	if (_i / 2 == 1)
		limit_memlock(8 * MIB);
	if (_i / 2 == 2)
		setenv("PINALLOC_CACHE_MAX", "0", 1);
	run_model(&options);
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	assert_nothing_left();
}
END_TEST

START_TEST(model_holds_with_a_provider)
{
	struct model_options options = options_for(_i + 100);

	setenv("PINALLOC_METHOD", _i / 2 ? "driver" : "register", 1);
	attach_test_device(-1);
	options.check_block = check_registered;
	run_model(&options);
	assert_nothing_left();
	ck_assert_int_eq(test_device.ranges, 0);
}
END_TEST

START_TEST(model_holds_with_large_blocks)
{
	struct model_options options = options_for(200);

	options.steps = 3000;
	options.max_size = 12 * MIB;
	options.max_live = 48 * MIB;
	run_model(&options);
	assert_nothing_left();
}
END_TEST

static void *run_on_thread(void *options)
{
	run_model(options);
	return NULL;
}

START_TEST(models_on_several_threads_do_not_disturb_each_other)
{
	struct model_options options[3];
	pthread_t threads[COUNT_OF(options)];

	for (int i = 0; i < COUNT_OF(threads); i++) {
		options[i] = options_for(300 + i);
		options[i].max_size = 70 * KIB;
		options[i].max_live = 400 * KIB;
		threads[i] = start_thread(run_on_thread, &options[i]);
	}
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	assert_nothing_left();
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "random");

	tcase_add_loop_test(tcase, model_holds_with_a_provider, 0, 4);
	if (can_lock(8 * MIB, "the model on mlock")) {
		tcase_add_loop_test(tcase, model_holds_with_mlock, 0, 6);
		tcase_add_test(tcase, models_on_several_threads_do_not_disturb_each_other);
	}
	if (can_lock(256 * MIB, "the model with large blocks"))
		tcase_add_test(tcase, model_holds_with_large_blocks);
}
