/* hip-omp.c - an OpenMP program's pinned blocks are pinned in the eyes of the real HIP. */
#include "hip-api.h"
#include "support/vendors.h"

#include <omp.h>

START_TEST(a_pinned_allocators_blocks_are_hips)
{
	omp_alloctrait_t pinned = { omp_atk_pinned, omp_atv_true };
	bool starts_first = _i / METHOD_COUNT;
	char *device;

	use_method(_i % METHOD_COUNT);
	load_vendors("hsa,hip");
	load_rocm(HIP_SONAME);
	if (starts_first)
		HIP_MUST(hipMalloc, &device, MIB);
	char *block = omp_alloc(MIB, omp_init_allocator(omp_default_mem_space, 1, &pinned));

	if (!starts_first)
		HIP_MUST(hipMalloc, &device, MIB);
	ck_assert_int_eq(hip_memory_type(block), HIP_HOST_MEMORY);
	fill_pattern(block, MIB, 1);
	HIP_MUST(hipMemcpy, device, block, MIB, HIP_TO_DEVICE);
	memset(block, 0, MIB);
	HIP_MUST(hipMemcpy, block, device, MIB, HIP_TO_HOST);
	ck_assert(has_pattern(block, MIB, 1));
}
END_TEST

void add_tests(Suite *suite)
{
	require_rocm(HIP_SONAME);
	tcase_add_loop_test(add_case(suite, "openmp"), a_pinned_allocators_blocks_are_hips, 0,
			    2 * METHOD_COUNT);
}
