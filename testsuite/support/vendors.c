/* vendors.c - load both vendors' libraries, and judge pinalloc by what their drivers know. */
#include "vendors.h"

const struct fake_control *cuda;

void load_vendors(const char *plugins)
{
	cuda = fake_open(TEST_BUILD_DIR FAKE_CUDA_FILE);
	ck_assert_msg(cuda, "%s", dlerror());
	load_rocm(ROCR_SONAME);
	setenv("PINALLOC_PLUGINS", plugins, 1);
}

void start_vendors(const char *plugins)
{
	load_vendors(plugins);
	assert_ok(pin_init());
	kfd->set_baseline();
}

int drop_hsa_references(void)
{
	int count = 0;

	while (HSA(hsa_shut_down)() == HSA_STATUS_SUCCESS)
		count++;
	return count;
}

bool is_hsa_lock(const void *address)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };

	/* An allocation keeps the host's address, also where it is locked as well. */
	ck_assert_hsa(HSA(hsa_amd_pointer_info)((void *)address, &info, NULL, NULL, NULL));
	return kfd->covers(address, 1) && (info.type == HSA_EXT_POINTER_TYPE_UNKNOWN ||
					   info.agentBaseAddress != info.hostBaseAddress);
}

bool hsa_retains(const void *address, size_t size)
{
	return kfd->touches(address, size) && !locks_by_svm();
}

void assert_hsa_reaches(const void *address, size_t size)
{
	void *agent_address = pin_device_pointer(address, "hsa");

	ck_assert_msg(agent_address, "%s", pin_last_error());
	ck_assert_int_ge(pin_find_device("hsa", 0), 0);
	for (int gpu = 0; pin_find_device("hsa", gpu) >= 0; gpu++)
		ck_assert_ptr_eq(kfd->resolve(gpu, agent_address, size), address);
}

void assert_all_released(void)
{
	pin_trim();
	ck_assert_uint_eq(kfd->range_count(), 0);
	ck_assert_uint_eq(cuda->range_count(), 0);
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);
	ck_assert_uint_eq(current_stats().regions, 0);
}
