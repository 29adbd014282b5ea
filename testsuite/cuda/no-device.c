/* no-device.c - with a driver and no device, no process may crash for a call of ours.
 *
 * Odd rounds use NVIDIA's own library, if TEST_LIBCUDA names one. */
#include "program.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Makes the plugin expect a GPU, as where one is there and fails to start. */
static bool seems_to_have_a_gpu;

__attribute__((visibility("default"))) int access(const char *path, int mode)
{
	return seems_to_have_a_gpu && strcmp(path, "/dev/dxg") == 0
		       ? 0
		       : faccessat(AT_FDCWD, path, mode, 0);
}

/* As root, the real library would leave device files behind. */
static void forbid_mknod(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	ck_assert_int_eq(syscall(SYS_capget, &header, sets), 0);
	sets[0].effective &= ~(1U << CAP_MKNOD);
	ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
}

static void load(int round)
{
	const char *path =
		round % 2 ? getenv("TEST_LIBCUDA") : TEST_BUILD_DIR FAKE_LOGGING_CUDA_FILE;

	if (round % 2)
		forbid_mknod();
	unsetenv("CUDA_VISIBLE_DEVICES");
	set_fake_option("DEVICES", "0");
	ck_assert_msg(load_cuda(path, BY_REGISTER), "%s", dlerror());
	capture_warnings();
}

static void fail_to_start(void *unused)
{
	(void)unused;
	ck_assert_int_eq(TRY_CU(cuInit(0)), CUDA_ERROR_NO_DEVICE);
}

static void allocate(void *unused)
{
	(void)unused;
	assert_locked(must_alloc(100, NULL), 100);
	ck_assert_int_eq(pin_device_count(), 0);
	ck_assert_int_eq(pin_hold_device(must_alloc(100, NULL), "cuda", 0), ENODEV);
	pin_free_after(must_alloc(100, NULL), "cuda", 0);
	ck_assert_uint_eq(current_stats().held_bytes, 0);
	ck_assert_str_eq(captured_warnings(), "");
}

START_TEST(the_programs_child_may_start_the_driver)
{
	static const char *const hiding[] = { "", "-1", "NoDevFiles" };

	load(_i);
	allocate(NULL);
	in_child(fail_to_start, NULL);
	in_child(allocate, NULL);
	seems_to_have_a_gpu = true;
	for (int i = 0; i < COUNT_OF(hiding); i++) {
		setenv("CUDA_VISIBLE_DEVICES", hiding[i], 1);
		assert_error(pin_attach_plugin(cuda_descriptor(), NULL), ENODEV, "hides every");
	}
	in_child(fail_to_start, NULL);
}
END_TEST

START_TEST(our_child_does_not_repeat_the_programs_failed_start)
{
	load(_i);
	fail_to_start(NULL);
	in_child(allocate, NULL);
	seems_to_have_a_gpu = true;
	in_child(allocate, NULL);
}
END_TEST

/* Only a library that has every function which the plugin needs gets as far. */
START_TEST(the_reason_is_given)
{
	load(_i);
	assert_error(pin_attach_plugin(cuda_descriptor(), NULL), ENODEV, "no NVIDIA device file");
	seems_to_have_a_gpu = true;
	setenv("CUDA_VISIBLE_DEVICES", "0", 1);
	assert_error(pin_attach_plugin(cuda_descriptor(), NULL), ENODEV, "CUDA_ERROR_NO_DEVICE");
}
END_TEST

static void allocate_from_cuda(void *unused)
{
	(void)unused;
	alloc_pinned(100);
}

/* Started by the program, it needs no device file, as a remote one has none. */
START_TEST(a_driver_with_a_device_is_used)
{
	load(0);
	set_fake_option("DEVICES", "1");
	seems_to_have_a_gpu = _i;
	if (_i)
		in_child(allocate_from_cuda, NULL);
	else
		CU(cuInit(0));
	allocate_from_cuda(NULL);
}
END_TEST

START_TEST(the_fake_aborts_where_the_driver_crashes)
{
	load(0);
	fail_to_start(NULL);
	assert_aborts(fail_to_start, NULL, "in which it had failed");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "no device");
	int drivers = 1 + runs_if(getenv("TEST_LIBCUDA"), "NVIDIA's library", "TEST_LIBCUDA");

	if (access("/dev/nvidia0", F_OK) == 0 || access("/dev/dxg", F_OK) == 0 ||
	    access("/dev/nvmap", F_OK) == 0 || access("/usr/bin/nvidia-modprobe", F_OK) == 0)
		skip_program("this machine has NVIDIA's kernel driver");
	if (!can_lock(MIB, "every test"))
		return;
	tcase_add_loop_test(tests, the_programs_child_may_start_the_driver, 0, drivers);
	tcase_add_loop_test(tests, our_child_does_not_repeat_the_programs_failed_start, 0, drivers);
	tcase_add_loop_test(tests, the_reason_is_given, 0, drivers);
	tcase_add_loop_test(tests, a_driver_with_a_device_is_used, 0, 2);
	tcase_add_test(tests, the_fake_aborts_where_the_driver_crashes);
}
