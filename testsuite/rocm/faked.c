/* faked.c - load both fake drivers, and judge pinalloc by their tables. */
#include "faked.h"

const struct fake_control *cuda;
const struct fake_control *hsa;
const struct fake_hsa_control *hsa_extras;

void *hsa_function(const char *name)
{
	void *library = dlopen(TEST_BUILD_DIR FAKE_HSA_FILE, RTLD_NOW);
	void *symbol = library ? dlsym(library, name) : NULL;

	ck_assert_msg(symbol, "%s", dlerror());
	return symbol;
}

void load_fakes(const char *plugins)
{
	cuda = fake_open(TEST_BUILD_DIR FAKE_CUDA_FILE);
	ck_assert_msg(cuda, "%s", dlerror());
	hsa = hsa_function("fake_control");
	hsa_extras = hsa_function("fake_hsa_control");
	setenv("PINALLOC_PLUGINS", plugins, 1);
}

void assert_fake_reaches(const void *address, size_t size)
{
	void *agent_address = pin_device_pointer(address, "hsa");

	ck_assert_msg(agent_address, "%s", pin_last_error());
	ck_assert_int_ge(pin_find_device("hsa", 0), 0);
	for (int gpu = 0; pin_find_device("hsa", gpu) >= 0; gpu++)
		ck_assert_ptr_eq(hsa_extras->resolve(gpu, agent_address, size), address);
}

void assert_fakes_are_empty(void)
{
	pin_trim();
	ck_assert_uint_eq(hsa->range_count(), 0);
	ck_assert_uint_eq(cuda->range_count(), 0);
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);
	ck_assert_uint_eq(current_stats().regions, 0);
}
