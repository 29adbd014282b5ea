/* join.c - the plugin joins a driver that the program has started, and starts none.
 *
 * Only the malloc replacement asks for that, so this test plays the host. */
#include "program.h"

static const struct pin_plugin *plugin;
static struct pin_offer offer = { .size = sizeof(offer) };
static uint64_t traced_calls;

static int give_error(int error, const char *format, ...)
{
	(void)format;
	return error;
}

static void say(const char *format, ...)
{
	(void)format;
}

static uint64_t call_begin(void)
{
	return 0;
}

static void call_end(uint64_t begin, const char *name, const char *function, int64_t result,
		     const char *format, ...)
{
	(void)begin;
	(void)result;
	(void)format;
	ck_assert_str_eq(name, "cuda");
	ck_assert_uint_gt(fake->calls(function), 0);
	traced_calls++;
}

static const struct pin_host host = { PIN_PLUGIN_ABI, sizeof(host), give_error, say, say,
				      call_begin,     call_end,     NULL };

static int join(void)
{
	plugin = cuda_descriptor();
	return plugin->join(NULL, &host, &offer);
}

static void *join_on_thread(void *result)
{
	*(int *)result = join();
	return NULL;
}

static int join_without_a_context(void)
{
	int result;

	join_thread(start_thread(join_on_thread, &result));
	return result;
}

static struct pin_range page_of_malloc(void)
{
	return (struct pin_range){ .size = sizeof(struct pin_range),
				   .flags = PIN_RANGE_PASSIVE,
				   .base = map_pages(1),
				   .length = page_size(),
				   .device = -1,
				   .node = -1 };
}

static void *register_a_page(void *unused)
{
	struct pin_range range = page_of_malloc();

	(void)unused;
	ck_assert_int_eq(plugin->register_range(NULL, &range), 0);
	return context_that_pinned(range.base);
}

START_TEST(no_driver_is_loaded)
{
	ck_assert_int_eq(join(), EAGAIN);
	ck_assert_ptr_null(dlerror());
	ck_assert_ptr_null(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
}
END_TEST

START_TEST(it_waits_until_the_program_has_chosen_a_device)
{
	set_fake_option("DEVICES", "4");
	load_fake_cuda(BY_REGISTER);
	ck_assert_int_eq(join(), EAGAIN);
	ck_assert(!fake->is_started());
	CU(cuInit(0));
	ck_assert_int_eq(join(), EINPROGRESS);
	ck_assert_int_eq(fake_cuda->contexts_started(), 0);

	CUcontext context = use_primary(2);

	ck_assert_int_eq(join_without_a_context(), 0);
	ck_assert_int_eq(offer.device_count, 4);
	ck_assert(offer.flags & PIN_OFFER_REGISTER);
	ck_assert_ptr_eq(join_thread(start_thread(register_a_page, NULL)), context);
	ck_assert_int_eq(fake_cuda->contexts_started(), 1);
	ck_assert_uint_eq(fake->calls("cuInit"), 0);
	ck_assert_uint_eq(fake->calls(NULL), traced_calls);
}
END_TEST

START_TEST(a_context_of_the_program_is_seen_from_its_thread_only)
{
	load_fake_cuda(BY_REGISTER);
	CUcontext context = use_own_context(0);

	ck_assert_int_eq(join_without_a_context(), EINPROGRESS);
	ck_assert_int_eq(join(), 0);
	ck_assert_ptr_eq(join_thread(start_thread(register_a_page, NULL)), context);
	ck_assert_int_eq(fake_cuda->contexts_started(), 1);
}
END_TEST

START_TEST(a_passive_range_waits_for_the_program_after_a_reset)
{
	struct pin_range old = page_of_malloc();
	struct pin_range fresh = page_of_malloc();

	set_fake_option("SURVIVE_RESET", _i ? "1" : "0");
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	ck_assert_int_eq(join(), 0);
	ck_assert_int_eq(plugin->register_range(NULL, &old), 0);
	end_current_context();
	ck_assert_int_eq(plugin->register_range(NULL, &fresh), EAGAIN);
	ck_assert_int_eq(plugin->unregister_range(NULL, &old), _i ? EAGAIN : 0);
	ck_assert_int_eq(fake_cuda->contexts_started(), 1);

	use_primary(0);
	ck_assert_int_eq(plugin->register_range(NULL, &fresh), 0);
	if (_i)
		ck_assert_int_eq(plugin->unregister_range(NULL, &old), 0);
	ck_assert(fake->covers(fresh.base, fresh.length));
	ck_assert_uint_eq(fake->range_count(), 1);
}
END_TEST

START_TEST(a_passive_range_borrows_no_registration)
{
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	struct pin_range range = page_of_malloc();

	ck_assert_int_eq(join(), 0);
	CU(cuMemHostRegister_v2(range.base, range.length, 0));
	ck_assert_int_eq(plugin->register_range(NULL, &range), EEXIST);
	CU(cuMemHostUnregister(range.base));
	ck_assert_int_eq(plugin->register_range(NULL, &range), 0);
	ck_assert(fake->covers(range.base, range.length));
}
END_TEST

static void join_after_a_failure(void *nth)
{
	use_primary(0);
	fake->fail_nth(NULL, *(uint64_t *)nth, 0);
	int result = join();

	if (result != 0) {
		ck_assert_int_eq(result, EINPROGRESS);
		ck_assert_int_eq(join(), 0);
	}
	fake->stop_failing();
	ck_assert_int_eq(fake_cuda->primary_references(0), 2);
	plugin->stop(NULL);
	ck_assert_int_eq(fake_cuda->primary_references(0), 1);
}

START_TEST(a_failed_call_only_delays_it)
{
	load_fake_cuda(BY_REGISTER);
	for (uint64_t nth = 1; nth <= 20; nth++)
		in_child(join_after_a_failure, &nth);
}
END_TEST

START_TEST(it_gives_up_on_a_driver_that_has_shut_down)
{
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	fake->shut_down();
	ck_assert_int_eq(join(), ENODEV);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "join");

	tcase_add_test(tcase, no_driver_is_loaded);
	tcase_add_test(tcase, it_waits_until_the_program_has_chosen_a_device);
	tcase_add_test(tcase, a_context_of_the_program_is_seen_from_its_thread_only);
	tcase_add_loop_test(tcase, a_passive_range_waits_for_the_program_after_a_reset, 0, 2);
	tcase_add_test(tcase, a_passive_range_borrows_no_registration);
	tcase_add_test(tcase, a_failed_call_only_delays_it);
	tcase_add_test(tcase, it_gives_up_on_a_driver_that_has_shut_down);
}
