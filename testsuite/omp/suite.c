/* suite.c - the OpenMP Check suite, which checks.bash builds for each compiler and runtime. */
#include "suite.h"

enum { MAX_TRAITS = 16, PATTERN_PERIOD = 251 };

omp_allocator_handle_t try_allocator(omp_memspace_handle_t space, const trait_t traits[])
{
	omp_alloctrait_t list[MAX_TRAITS];
	int count = 0;

	for (; traits[count].key; count++) {
		list[count].key = (omp_alloctrait_key_t)traits[count].key;
		list[count].value = traits[count].value;
	}
	return omp_init_allocator(space, count, list);
}

omp_allocator_handle_t must_exist(omp_allocator_handle_t allocator)
{
	ck_assert_msg(allocator != omp_null_allocator, "refused: %s", captured_warnings());
	return allocator;
}

omp_allocator_handle_t pinned_allocator(void)
{
	return must_exist(
		try_allocator(omp_default_mem_space, TRAITS({ omp_atk_pinned, omp_atv_true })));
}

void fill(void *block, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((unsigned char *)block)[i] = i % PATTERN_PERIOD + 1;
}

bool is_filled(const void *block, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (((const unsigned char *)block)[i] != i % PATTERN_PERIOD + 1)
			return false;
	}
	return true;
}

bool is_zero(const void *block, size_t size)
{
	const char *bytes = block;

	return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

void add_tests(Suite *suite)
{
	if (!can_lock(6 * MIB, "the OpenMP suite"))
		return;
	add_routine_tests(suite);
	add_directive_tests(suite);
	add_trait_tests(suite);
	add_fallback_tests(suite);
	add_device_tests(suite);
}
