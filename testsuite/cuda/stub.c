/* stub.c - the toolkit's stub library loads like a driver, but is none. */
#include "program.h"

START_TEST(the_stub_is_skipped_in_silence)
{
	ck_assert(load_cuda(CUDA_STUB, BY_REGISTER));
	capture_warnings();
	assert_ok(pin_init());
	ck_assert_int_eq(pin_device_count(), 0);
	ck_assert_uint_le(current_stats().driver_calls, 2); /* is it running?  cuInit */
	if (can_lock(64 * KIB, "the fallback to mlock")) {
		char *block = must_alloc(100, NULL);

		assert_locked(block, 100);
		pin_free(block);
	}
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

/* Getting as far as cuInit also shows that every required name is a real export. */
START_TEST(the_reason_names_the_stub)
{
	ck_assert(load_cuda(CUDA_STUB, BY_REGISTER));
	assert_error(pin_attach_plugin(cuda_descriptor(), NULL), ENODEV, "toolkit's stub");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "stub");

	if (!*CUDA_STUB)
		skip_program("configure found no stub library of the CUDA toolkit");
	if (!dlopen(CUDA_STUB, RTLD_NOW))
		skip_program(dlerror());
	tcase_add_test(tcase, the_stub_is_skipped_in_silence);
	tcase_add_test(tcase, the_reason_names_the_stub);
}
