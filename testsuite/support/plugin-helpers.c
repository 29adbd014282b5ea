/* plugin-helpers.c - short forms of the API for the suites that use plugins. */
#include "plugin-helpers.h"

enum { PATTERN_TAG = 1 };

struct toy test_device;

int attach_test_device(int node)
{
	test_device.node = node;
	assert_ok(toy_attach(&test_device, "test",
			     TOY_PROVIDES | TOY_ALIGNS | TOY_FAULTS_IN | TOY_HAS_NODE |
				     TOY_OVERLAPS));
	int device = pin_find_device("test", 0);

	ck_assert_int_ge(device, 0);
	return device;
}

void use_method(int method)
{
	setenv("PINALLOC_METHOD", method == BY_DRIVER ? "driver" : "register", 1);
}

pin_method_t reported_method(int method)
{
	return method == BY_DRIVER ? PIN_METHOD_DRIVER : PIN_METHOD_REGISTER;
}

char *new_block(size_t size, pin_allocator_t *allocator)
{
	char *block = must_alloc(size, allocator);

	fill_pattern(block, size, PATTERN_TAG);
	return block;
}

bool is_intact(const char *block, size_t size)
{
	return has_pattern(block, size, PATTERN_TAG);
}

static bool is_listed(const char *const names[], int count, const char *name)
{
	for (int i = 0; i < count; i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

bool is_known_to(const void *address, const char *plugin)
{
	pin_info_t info = query_block(address);

	return is_listed(info.plugins, info.plugin_count, plugin);
}

bool was_refused_by(const void *address, const char *plugin)
{
	pin_info_t info = query_block(address);

	return is_listed(info.refused, info.refused_count, plugin);
}

pin_device_info_t query_device(int device)
{
	pin_device_info_t info = { .struct_size = sizeof(info) };

	assert_ok(pin_device_info(device, &info));
	return info;
}

static void allocate_once(void *unused)
{
	(void)unused;
	pin_free(pin_alloc(64, NULL));
}

void assert_conflict(const char *const parts[])
{
	for (int i = 0; parts[i]; i++)
		assert_aborts(allocate_once, NULL, parts[i]);
	for (int attempt = 0; attempt < 2; attempt++) {
		ck_assert_int_eq(pin_init(), EINVAL);
		for (int i = 0; parts[i]; i++)
			ck_assert_contains(pin_last_error(), parts[i]);
	}
}
