/* rare-errors.c - odd plugins and odd requests, whose handling no other suite reaches. */
#include "support/plugin-helpers.h"

#include "fakes/fake.h"

static struct toy toy;
static struct toy second;

static int give_minus_one(struct pin_range *range)
{
	(void)range;
	return -1;
}

static int give_nothing(void *unused, struct pin_range *range)
{
	(void)unused;
	(void)range;
	return 0;
}

static void attach_another(void)
{
	assert_error(toy_attach(&second, "inner", TOY_REGISTERS), EDEADLK, "starting");
}

START_TEST(plugin_that_offers_no_device_is_stopped)
{
	toy.device_count = TOY_NO_DEVICES;
	assert_error(toy_attach(&toy, "empty", 0), ENODEV, "no device");
	ck_assert_int_eq(toy.stop.calls, 1);
}
END_TEST

START_TEST(starting_plugin_cannot_attach_another)
{
	toy.start.hook = attach_another;
	assert_ok(toy_attach(&toy, "outer", 0));
	ck_assert_int_eq(pin_device_count(), 1);
}
END_TEST

START_TEST(failed_description_leaves_the_presets)
{
	pin_device_info_t info = { .struct_size = sizeof(info) };

	toy.node = 5;
	toy.describe.error = EIO;
	assert_ok(toy_attach(&toy, "vague", TOY_HAS_NODE));
	assert_ok(pin_device_info(0, &info));
	ck_assert_str_eq(info.name, "vague");
	ck_assert_int_eq(info.node, -1);
}
END_TEST

START_TEST(provider_that_breaks_its_contract_fails_the_request)
{
	toy.allocate.decide = give_minus_one;
	assert_ok(_i ? toy_attach(&toy, "odd", TOY_ALLOCATES)
		     : pin_attach_plugin(
			       PLUGIN("odd", .allocate = give_nothing, .release = give_nothing),
			       NULL));
	assert_null(pin_alloc(1, NULL), ENOMEM, _i ? "Input/output error" : "null pointer");
	ck_assert_uint_eq(current_stats().regions, 0);
}
END_TEST

START_TEST(two_attached_providers_conflict)
{
	assert_ok(toy_attach(&toy, "one", TOY_ALLOCATES));
	assert_ok(toy_attach(&second, "two", TOY_ALLOCATES));
	assert_error(pin_init(), EINVAL, "detach one of them");
}
END_TEST

START_TEST(named_file_conflicts_with_an_attached_plugin)
{
	setenv("PINALLOC_PLUGINS", "cuda", 1);
	assert_ok(toy_attach(&toy, "cuda", TOY_REGISTERS));
	assert_error(pin_init(), EINVAL, "two plugins are named cuda");
}
END_TEST

START_TEST(too_many_named_plugins_give_a_warning)
{
	setenv("PINALLOC_PLUGINS", "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,extra", 1);
	capture_warnings();
	assert_ok(pin_init());
	ck_assert_contains(captured_warnings(), "ignoring \"extra\"");
}
END_TEST

START_TEST(provider_that_cannot_register_says_what_it_ignores)
{
	setenv("PINALLOC_METHOD", "register", 1);
	setenv("PINALLOC_ALLOCATOR", "huge_pages=off", 1);
	capture_warnings();
	assert_ok(toy_attach(&toy, "plain", TOY_ALLOCATES));
	ck_assert_int_eq(query_block(must_alloc(1, NULL)).method, PIN_METHOD_DRIVER);
	ck_assert_contains(captured_warnings(), "cannot register; using driver");
	ck_assert_contains(captured_warnings(), "takes no huge_pages");
	ck_assert_uint_eq(current_stats().downgrades_placement, 1);
}
END_TEST

START_TEST(pin_device_must_be_able_to_pin)
{
	assert_ok(toy_attach(&toy, "idle", 0));
	assert_null(TRY_ALLOCATOR({ PIN_ATK_PIN_DEVICE, 0 }), ENOTSUP, "cannot pin memory");
}
END_TEST

START_TEST(allocator_fails_once_its_pin_device_is_detached)
{
	assert_ok(toy_attach(&toy, "guest", TOY_REGISTERS));
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_PIN_DEVICE, 0 });

	pin_free(must_alloc(1, allocator));
	assert_ok(pin_detach_plugin("guest"));
	assert_null(pin_alloc(1, allocator), ENOMEM, "pin_device is gone");
}
END_TEST

START_TEST(fallback_serves_once_the_pin_device_is_detached)
{
	capture_warnings();
	assert_ok(toy_attach(&toy, "guest", TOY_REGISTERS));
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_PIN_DEVICE, 0 },
						   { PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB });

	assert_ok(pin_detach_plugin("guest"));
	ck_assert_int_eq(pin_state(must_alloc(1, allocator)), PIN_STATE_PAGEABLE);
	ck_assert_contains(captured_warnings(), "pin_device is gone");
}
END_TEST

static int register_only_once(struct pin_range *range)
{
	(void)range;
	return toy.register_range.calls > 1 ? EIO : 0;
}

START_TEST(strict_attach_that_cannot_be_undone_says_so)
{
	setenv("PINALLOC_STRICT", "1", 1);
	capture_warnings();
	must_alloc(1, NULL);
	must_alloc(1, NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF }));
	toy.register_range.decide = register_only_once;
	toy.unregister_range.decide = give_minus_one;
	assert_error(toy_attach(&toy, "stuck", TOY_REGISTERS), EIO, "failed to register");
	ck_assert_contains(captured_warnings(), "stays attached");
}
END_TEST

START_TEST(waiting_for_registration_reports_a_refusal)
{
	capture_warnings();
	toy.register_range.decide = give_minus_one;
	assert_ok(toy_attach(&toy, "picky", TOY_REGISTERS));
	ck_assert_pstr_eq(query_block(must_alloc(1, NULL)).refused[0], "picky");
	assert_error(pin_wait_registered(), EIO, "failed to register");
}
END_TEST

START_TEST(idle_region_that_cannot_be_extended_is_still_released)
{
	setenv("PINALLOC_MAX", "256k", 1);
	setenv("PINALLOC_CACHE_MAX", "256k", 1);
	char *page = map_pages(128 * KIB / page_size());

	assert_ok(pin_register(page, 128 * KIB));
	pin_free(must_alloc(64 * KIB, NULL));
	ck_assert_uint_gt(current_stats().idle_bytes, 0);
	assert_null(pin_alloc(192 * KIB, NULL), ENOMEM, "PINALLOC_MAX");
	assert_ok(pin_unregister(page, 128 * KIB));
	assert_nothing_left();
}
END_TEST

START_TEST(strict_refuses_mlock_when_a_driver_failed_to_start)
{
	const struct fake_control *cuda = fake_open(TEST_BUILD_DIR FAKE_CUDA_FILE);

	ck_assert_msg(cuda, "%s", dlerror());
	cuda->fail_from("cuDeviceGetCount", 1, 0);
	setenv("PINALLOC_PLUGINS", "cuda", 1);
	setenv("PINALLOC_STRICT", "1", 1);
	assert_null(pin_alloc(1, NULL), ENOMEM, "cuDeviceGetCount");
}
END_TEST

static void ask_for_too_many(void *allocator)
{
	pin_calloc(SIZE_MAX, 2, allocator);
}

START_TEST(overflow_follows_abort_fb)
{
	assert_aborts(ask_for_too_many, NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_ABORT_FB }),
		      "overflows");
}
END_TEST

START_TEST(null_fb_data_means_the_default_allocator)
{
	pin_allocator_t *allocator =
		NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 16 }, { PIN_ATK_FALLBACK, PIN_ATV_ALLOCATOR_FB },
			      { PIN_ATK_FB_DATA, 0 });

	ck_assert_ptr_eq(query_block(must_alloc(100, allocator)).allocator,
			 query_block(must_alloc(100, NULL)).allocator);
}
END_TEST

START_TEST(method_driver_excludes_huge_pages)
{
	assert_null(TRY_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER },
				  { PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF }),
		    EINVAL, "excludes huge_pages");
}
END_TEST

START_TEST(many_ranges_can_end_in_any_order)
{
	enum { RANGES = 200 };
	char *page = map_pages(1);

	for (size_t size = RANGES; size > 0; size--)
		assert_ok(pin_register(page, size));
	for (size_t size = RANGES; size > 0; size--) {
		ck_require(pin_state(page) == PIN_STATE_LOCKED, "unlocked with %zu left", size);
		assert_ok(pin_unregister(page, size));
	}
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

START_TEST(leftover_is_no_obstacle_to_a_plugin_that_does_not_borrow)
{
	char *page = map_pages(1);

	capture_warnings();
	toy.unregister_range.decide = give_minus_one;
	assert_ok(toy_attach(&toy, "stuck", TOY_REGISTERS | TOY_OVERLAPS));
	assert_ok(pin_register(page, 100));
	assert_ok(pin_unregister(page, 100));
	ck_assert_contains(captured_warnings(), "try again later");
	assert_ok(pin_register(page, 100));
	ck_assert_int_eq(pin_state(page), PIN_STATE_DEVICE);
}
END_TEST

START_TEST(placements_run_out)
{
	pin_allocator_t *allocator = NULL;

	toy.device_count = 150;
	assert_ok(toy_attach(&toy, "many", TOY_REGISTERS));
	for (uintptr_t i = 0; i < 300; i++) {
		allocator = TRY_ALLOCATOR(
			{ i % 2 ? PIN_ATK_PIN_DEVICE : PIN_ATK_PREFERRED_DEVICE, i / 2 });
		if (!allocator)
			break;
		pin_destroy_allocator(allocator);
	}
	ck_assert_ptr_null(allocator);
	ck_assert_contains(pin_last_error(), "different placements");
	must_alloc(1, NEW_ALLOCATOR({ PIN_ATK_PIN_DEVICE, 0 }));
}
END_TEST

/* A provider that hands out the same addresses again and again, as one may after a reset. */
static char *arena;
static atomic_int repeats_left;

static int allocate_again(struct pin_range *range)
{
	range->base = repeats_left-- > 0 ? arena : arena + 4 * MIB;
	return 0;
}

static char *lose_a_block(void)
{
	arena = map_pages(8 * MIB / page_size());
	repeats_left = 1;
	capture_warnings();
	toy.allocate.decide = allocate_again;
	assert_ok(toy_attach(&toy, "reset", TOY_ALLOCATES | TOY_RESETS));
	attach_test_device(-1);
	char *block = must_alloc(MIB, NULL);

	ck_assert(toy_covers(&test_device, block, MIB));
	toy_reset(&toy);
	pin_trim();
	ck_assert_int_eq(toy.ranges, 0);
	ck_assert_int_eq(test_device.ranges, 0);
	return block;
}

/* A cap of 0 on idle memory leaves it to the helper thread to release regions. */
START_TEST(new_region_avoids_a_lost_block)
{
	if (_i)
		setenv("PINALLOC_CACHE_MAX", "0", 1);
	char *lost = lose_a_block();

	repeats_left = 1;
	char *block = must_alloc(MIB, NULL);

	ck_assert(!ranges_overlap(lost, MIB, block, MIB));
	ck_assert_int_lt(pin_state(lost), PIN_STATE_LOCKED);
	pin_free(lost);
	pin_free(block);
	pin_trim();
	ck_assert_int_eq(toy.ranges, 0);
}
END_TEST

START_TEST(request_fails_while_only_lost_addresses_come_back)
{
	char *lost = lose_a_block();

	repeats_left = 1000;
	assert_null(pin_alloc(MIB, NULL), ENOMEM, "lost in a reset");
	ck_assert_int_eq(toy.ranges, 0);
	pin_free(lost);
	pin_trim();
	must_alloc(MIB, NULL);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(2 * MIB, "every test"))
		return;
	TCase *tcase = add_case(suite, "rare");

	tcase_add_test(tcase, plugin_that_offers_no_device_is_stopped);
	tcase_add_test(tcase, starting_plugin_cannot_attach_another);
	tcase_add_test(tcase, failed_description_leaves_the_presets);
	tcase_add_loop_test(tcase, provider_that_breaks_its_contract_fails_the_request, 0, 2);
	tcase_add_test(tcase, two_attached_providers_conflict);
	tcase_add_test(tcase, named_file_conflicts_with_an_attached_plugin);
	tcase_add_test(tcase, too_many_named_plugins_give_a_warning);
	tcase_add_test(tcase, provider_that_cannot_register_says_what_it_ignores);
	tcase_add_test(tcase, pin_device_must_be_able_to_pin);
	tcase_add_test(tcase, allocator_fails_once_its_pin_device_is_detached);
	tcase_add_test(tcase, fallback_serves_once_the_pin_device_is_detached);
	tcase_add_test(tcase, strict_attach_that_cannot_be_undone_says_so);
	tcase_add_test(tcase, waiting_for_registration_reports_a_refusal);
	tcase_add_test(tcase, idle_region_that_cannot_be_extended_is_still_released);
	tcase_add_test(tcase, strict_refuses_mlock_when_a_driver_failed_to_start);
	tcase_add_test(tcase, overflow_follows_abort_fb);
	tcase_add_test(tcase, null_fb_data_means_the_default_allocator);
	tcase_add_test(tcase, method_driver_excludes_huge_pages);
	tcase_add_test(tcase, many_ranges_can_end_in_any_order);
	tcase_add_test(tcase, leftover_is_no_obstacle_to_a_plugin_that_does_not_borrow);
	tcase_add_test(tcase, placements_run_out);
	tcase_add_loop_test(tcase, new_region_avoids_a_lost_block, 0, 2);
	tcase_add_test(tcase, request_fails_while_only_lost_addresses_come_back);
}
