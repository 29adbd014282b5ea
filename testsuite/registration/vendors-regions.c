/* vendors-regions.c - CUDA and HSA in one process: one provides, and the other registers.
 *
 * The fake and the stand-in abort if a region is released while either still has it. */
#include "support/vendors.h"

#include "support/model.h"

#include <stdio.h>

enum { ORDER_COUNT = 2, SETUP_COUNT = ORDER_COUNT * METHOD_COUNT };

struct vendor {
	const char *name;
	const char *error_name;
};

static const struct vendor vendors[ORDER_COUNT] = { { "cuda", "CUDA_ERROR_UNKNOWN" },
						    { "hsa", "HSA_STATUS_ERROR" } };

static const struct vendor *provider;
static const struct vendor *other;

static void set_up(int setup)
{
	char plugins[16];

	provider = &vendors[setup / METHOD_COUNT];
	other = &vendors[1 - setup / METHOD_COUNT];
	snprintf(plugins, sizeof(plugins), "%s,%s", provider->name, other->name);
	use_method(setup % METHOD_COUNT);
	capture_warnings();
	start_vendors(plugins);
}

static bool is_cuda(const struct vendor *vendor)
{
	return vendor == &vendors[0];
}

static size_t range_count(const struct vendor *vendor)
{
	return is_cuda(vendor) ? cuda->range_count() : kfd->range_count();
}

static void make_registration_fail(void)
{
	if (is_cuda(other))
		cuda->fail_from("cuMemHostRegister_v2", 1, 0);
	else
		kfd->fail_from(KFD_REGISTER, 1, EIO);
}

static void stop_failing(void)
{
	cuda->stop_failing();
	kfd->stop_failing();
}

START_TEST(both_know_every_block)
{
	setenv("FAKE_CUDA_ATTRIBUTE_91", "0", 1);
	set_up(_i);
	for (size_t size = 48; size < 8 * MIB; size *= 40) {
		char *block = new_block(size, NULL);
		pin_info_t info = query_block(block + size / 2);
		char *cuda_address = pin_device_pointer(block, "cuda");

		ck_assert_str_eq(info.provider, provider->name);
		ck_assert_int_eq(info.method, reported_method(_i % METHOD_COUNT));
		ck_assert_int_eq(info.plugin_count, 2);
		ck_assert_int_eq(info.refused_count, 0);
		ck_assert(is_known_to(block, "cuda") && is_known_to(block, "hsa"));
		ck_assert(cuda->covers(block, size) && kfd->covers(block, size));
		assert_hsa_reaches(block, size);
		assert_hsa_reaches(block + size - 1, 1);
		ck_assert_int_eq(cuda_address == block, _i == BY_DRIVER);
		ck_assert_ptr_eq(pin_device_pointer(block + size - 1, "cuda"),
				 cuda_address + size - 1);
		ck_assert_ptr_eq(pin_device_pointer(block, NULL),
				 pin_device_pointer(block, provider->name));
		pin_free(block);
	}
	assert_all_released();
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

static void check_with_both(const void *block, size_t size)
{
	ck_require(cuda->covers(block, size) && kfd->covers(block, size) &&
			   kfd->resolve(0, pin_device_pointer(block, "hsa"), size) == block,
		   "a driver lacks the %zu bytes at %p", size, block);
}

START_TEST(random_operations_keep_both_informed)
{
	set_up(_i);
	run_model(&(struct model_options){ .seed = (uint64_t)_i + 1,
					   .steps = 1500,
					   .max_size = 2 * MIB,
					   .max_live = 16 * MIB,
					   .check_block = check_with_both });
	assert_all_released();
}
END_TEST

START_TEST(a_failed_registration_is_on_record_and_warned_of_once)
{
	set_up(_i);
	make_registration_fail();
	char *blocks[] = { new_block(3 * MIB, NULL), new_block(5 * MIB, NULL) };

	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(pin_state(blocks[i]), PIN_STATE_DEVICE);
		ck_assert(is_known_to(blocks[i], provider->name));
		ck_assert(!is_known_to(blocks[i], other->name));
		ck_assert(was_refused_by(blocks[i], other->name));
		ck_assert_ptr_null(pin_device_pointer(blocks[i], other->name));
		ck_assert_int_eq(errno, ENODEV);
	}
	ck_assert_uint_eq(current_stats().downgrades_registration, 2);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), other->name);
	ck_assert_contains(captured_warnings(), other->error_name);

	stop_failing();
	char *later = new_block(7 * MIB, NULL);

	ck_assert(is_known_to(later, other->name));
	pin_free(later);
	pin_free(blocks[0]);
	pin_free(blocks[1]);
	assert_all_released();
}
END_TEST

START_TEST(strict_rolls_back_and_the_fallback_trait_decides)
{
	setenv("PINALLOC_STRICT", "1", 1);
	set_up(_i);
	make_registration_fail();
	assert_null(pin_alloc(MIB, NULL), ENOMEM, other->error_name);
	ck_assert_uint_eq(range_count(provider), 0);
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);

	char *block = new_block(MIB, NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB }));

	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_uint_eq(range_count(provider), 0);
	stop_failing();
	ck_assert_int_eq(query_block(new_block(MIB, NULL)).plugin_count, 2);
}
END_TEST

/* The real ROCr reports no failure to unlock, so CUDA is the one that fails. */
START_TEST(a_failed_unregistration_delays_the_release)
{
	set_up(METHOD_COUNT + _i);
	char *block = new_block(MIB, NULL);

	cuda->fail_from(NULL, 1, 0);
	pin_free(block);
	pin_trim();
	ck_assert(cuda->covers(block, MIB) && is_mapped(block));
	cuda->stop_failing();
	assert_all_released();
}
END_TEST

START_TEST(a_second_vendor_that_cannot_register_is_a_conflict)
{
	setenv("FAKE_CUDA_ATTRIBUTE_99", "0", 1);
	load_vendors("hsa,cuda");
	assert_conflict(
		(const char *[]){ "hsa", "cuda", "register", "PINALLOC_PLUGINS=cuda,hsa", NULL });
	ck_assert_uint_eq(cuda->range_count(), 0);
	drop_hsa_references(); /* which takes the runtime's own ranges */
	ck_assert_uint_eq(kfd->range_count(), 0);
}
END_TEST

START_TEST(the_suggested_order_resolves_the_conflict)
{
	setenv("FAKE_CUDA_ATTRIBUTE_99", "0", 1);
	load_vendors("cuda,hsa");
	char *block = new_block(MIB, NULL);

	ck_assert_int_eq(query_block(block).method, PIN_METHOD_DRIVER);
	ck_assert(cuda->covers(block, MIB));
	assert_hsa_reaches(block, MIB);
}
END_TEST

START_TEST(four_gpus_of_each_vendor_are_no_conflict)
{
	setenv("FAKE_CUDA_DEVICES", "4", 1);
	setenv("KFD_GPUS", "4", 1);
	set_up(_i);
	ck_assert_int_eq(pin_device_count(), 8);
	for (int device = 0; device < 8; device++) {
		pin_device_info_t info = query_device(device);

		ck_assert_str_eq(info.plugin, device < 4 ? provider->name : other->name);
		ck_assert_int_eq(info.ordinal, device % 4);
		ck_assert_int_eq(info.is_provider, device < 4);
		ck_assert_int_eq(pin_find_device(info.plugin, info.ordinal), device);
	}
	char *block = new_block(MIB, NULL);

	ck_assert(cuda->covers(block, MIB));
	assert_hsa_reaches(block, MIB);
}
END_TEST

START_TEST(the_default_order_skips_a_vendor_without_a_device)
{
	setenv("FAKE_CUDA_DEVICES", _i ? "1" : "0", 1);
	load_vendors("");
	unsetenv("PINALLOC_PLUGINS");
	capture_warnings();
	char *block = new_block(64, NULL);

	ck_assert_str_eq(query_block(block).provider, _i ? "cuda" : "hsa");
	assert_hsa_reaches(block, 64);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

static pin_allocator_t *allocator_for_other(pin_trait_key_t key)
{
	return NEW_ALLOCATOR({ key, (uintptr_t)pin_find_device(other->name, 0) });
}

START_TEST(pin_device_insists_on_its_device)
{
	set_up(_i);
	pin_allocator_t *allocator = allocator_for_other(PIN_ATK_PIN_DEVICE);

	/* An idle region that the device lacks must not serve it either. */
	make_registration_fail();
	pin_free(new_block(MIB, NULL));
	ck_assert_ptr_null(pin_alloc(MIB, allocator));
	ck_assert_contains(pin_last_error(), other->error_name);
	stop_failing();
	char *block = new_block(MIB, allocator);

	ck_assert(cuda->covers(block, MIB) && kfd->covers(block, MIB));
}
END_TEST

START_TEST(preferred_device_settles_for_less)
{
	set_up(_i);
	pin_allocator_t *allocator = allocator_for_other(PIN_ATK_PREFERRED_DEVICE);

	ck_assert((is_cuda(other) ? cuda->covers : kfd->covers)(new_block(MIB, allocator), MIB));
	make_registration_fail();
	ck_assert(was_refused_by(new_block(5 * MIB, allocator), other->name));
}
END_TEST

/* Machines of fewer than 41 nodes lack the node of this GPU. */
START_TEST(a_preferred_device_may_be_on_an_absent_node)
{
	setenv("KFD_NODES", "41", 1);
	setenv("KFD_FIRST_NODE", "40", 1);
	load_vendors("hsa");
	capture_warnings();
	ck_assert_int_eq(query_device(0).node, 40);
	assert_hsa_reaches(new_block(MIB, NEW_ALLOCATOR({ PIN_ATK_PREFERRED_DEVICE, 0 })), MIB);
}
END_TEST

START_TEST(a_device_trait_needs_an_existing_device)
{
	load_vendors("cuda,hsa");
	assert_null(TRY_ALLOCATOR({ PIN_ATK_PIN_DEVICE, 3 }), ENODEV, "device");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "registration");

	require_rocm(ROCR_SONAME);
	tcase_add_loop_test(tests, both_know_every_block, 0, SETUP_COUNT);
	tcase_add_loop_test(tests, random_operations_keep_both_informed, 0, SETUP_COUNT);
	tcase_add_loop_test(tests, a_failed_registration_is_on_record_and_warned_of_once, 0,
			    SETUP_COUNT);
	tcase_add_loop_test(tests, strict_rolls_back_and_the_fallback_trait_decides, 0,
			    SETUP_COUNT);
	tcase_add_loop_test(tests, a_failed_unregistration_delays_the_release, 0, METHOD_COUNT);

	tests = add_case(suite, "choice");
	tcase_add_test(tests, a_second_vendor_that_cannot_register_is_a_conflict);
	tcase_add_test(tests, the_suggested_order_resolves_the_conflict);
	tcase_add_loop_test(tests, four_gpus_of_each_vendor_are_no_conflict, 0, SETUP_COUNT);
	tcase_add_loop_test(tests, the_default_order_skips_a_vendor_without_a_device, 0, 2);

	tests = add_case(suite, "device traits");
	tcase_add_loop_test(tests, pin_device_insists_on_its_device, 0, SETUP_COUNT);
	tcase_add_loop_test(tests, preferred_device_settles_for_less, 0, SETUP_COUNT);
	if (runs_if(is_rocr_6(), "a GPU on an absent node", "ROCr 6, which knows a GPU's node"))
		tcase_add_test(tests, a_preferred_device_may_be_on_an_absent_node);
	tcase_add_test(tests, a_device_trait_needs_an_existing_device);
}
