/* abi.c - hold our declarations of the Driver API against the real cuda.h. */
#include "support/support.h"

#ifdef HAVE_CUDA_TOOLKIT_H
#include <cuda.h>
#include <cudaTypedefs.h>

#include "fakes/cuda-api.h"

#define SAME_LAYOUT(name, type)                                                                  \
	_Static_assert(sizeof(name) == sizeof(type) && __builtin_classify_type((name)0) ==       \
							       __builtin_classify_type((type)0), \
		       #name);
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a parameter list. */
#define SAME_SIGNATURE(name, parameters) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name);
/* NOLINTEND(bugprone-macro-parentheses) */
#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
#define SAME_OFFSET(real, field, ours, our_field) \
	_Static_assert(offsetof(real, field) == offsetof(struct ours, our_field), #field);

extern __typeof__(*(PFN_cuCtxCreate_v3020)0) cuCtxCreate_v2;
extern __typeof__(*(PFN_cuStreamGetCaptureInfo_v11030)0) cuStreamGetCaptureInfo_v2;

/* NOLINTBEGIN(bugprone-sizeof-expression,misc-redundant-expression) */
CUDA_TYPES(SAME_LAYOUT)
CUDA_CONSTANTS(SAME_VALUE)
CUDA_MORE_CONSTANTS(SAME_VALUE)
/* NOLINTEND(bugprone-sizeof-expression,misc-redundant-expression) */
CUDA_ALL_FUNCTIONS(SAME_SIGNATURE)
CUDA_MORE_FUNCTIONS(SAME_SIGNATURE)

_Static_assert(sizeof(CUdevResource) <= sizeof(struct cuda_resource), "CUdevResource");
_Static_assert(sizeof(CUmemPoolProps) == sizeof(struct cuda_pool_properties), "CUmemPoolProps");
_Static_assert(sizeof(CUmemAccessDesc) == sizeof(struct cuda_access), "CUmemAccessDesc");
_Static_assert(sizeof(CUDA_MEMCPY2D) == sizeof(struct cuda_copy_2d), "CUDA_MEMCPY2D");
_Static_assert(sizeof(CUDA_MEMCPY3D) == sizeof(struct cuda_copy_3d), "CUDA_MEMCPY3D");
_Static_assert(sizeof(CUDA_MEMCPY3D_PEER) == sizeof(struct cuda_copy_3d), "CUDA_MEMCPY3D_PEER");
_Static_assert(sizeof(CUgraphNodeParams) == sizeof(struct cuda_node), "CUgraphNodeParams");
SAME_OFFSET(CUDA_MEMCPY2D, srcMemoryType, cuda_copy_2d, source.type)
SAME_OFFSET(CUDA_MEMCPY2D, srcHost, cuda_copy_2d, source.host)
SAME_OFFSET(CUDA_MEMCPY2D, dstDevice, cuda_copy_2d, destination.device)
SAME_OFFSET(CUDA_MEMCPY2D, dstPitch, cuda_copy_2d, destination.pitch)
SAME_OFFSET(CUDA_MEMCPY3D, srcMemoryType, cuda_copy_3d, source.type)
SAME_OFFSET(CUDA_MEMCPY3D, srcHost, cuda_copy_3d, source.host)
SAME_OFFSET(CUDA_MEMCPY3D, dstDevice, cuda_copy_3d, destination.device)
SAME_OFFSET(CUDA_MEMCPY3D, dstPitch, cuda_copy_3d, destination.pitch)
SAME_OFFSET(CUDA_MEMCPY3D_PEER, dstHeight, cuda_copy_3d, destination.height)
SAME_OFFSET(CUgraphNodeParams, memcpy.copyParams, cuda_node, copy.parameters)
SAME_OFFSET(CUgraphNodeParams, memset.dst, cuda_node, fill.destination)
_Static_assert(sizeof(CUDA_MEMCPY3D_BATCH_OP) == sizeof(struct cuda_batch_3d), "BATCH_OP");
SAME_OFFSET(CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.ptr, cuda_batch_3d, destination.pointer)
SAME_OFFSET(CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight, cuda_batch_3d, destination.layer_height)
_Static_assert(sizeof(CUmemcpyAttributes) == sizeof(struct cuda_copy_attributes), "attributes");
SAME_OFFSET(CUDA_MEMCPY3D_BATCH_OP, srcAccessOrder, cuda_batch_3d, access_order)
SAME_OFFSET(CUDA_MEMCPY3D_BATCH_OP, extent.depth, cuda_batch_3d, depth)
SAME_OFFSET(CUmemLocation, id, cuda_location, id)
SAME_OFFSET(CUmemPoolProps, allocType, cuda_pool_properties, allocation_type)
SAME_OFFSET(CUmemPoolProps, location, cuda_pool_properties, location)
SAME_OFFSET(CUmemAccessDesc, flags, cuda_access, flags)

/* The header renames a function whose bare name is a legacy entry point. */
START_TEST(no_name_lacks_its_suffix)
{
#define TEXT_OF(name) #name
#define BOTH_NAMES(name, parameters) { #name, TEXT_OF(name) },
	static const char *const names[][2] = { CUDA_ALL_FUNCTIONS(BOTH_NAMES) };

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		if (strcmp(names[i][0], "cuDevicePrimaryCtxRelease") != 0) /* for old drivers */
			ck_assert_str_eq(names[i][0], names[i][1]);
}
END_TEST

void add_tests(Suite *suite)
{
	tcase_add_test(add_case(suite, "abi"), no_name_lacks_its_suffix);
}
#else
void add_tests(Suite *suite)
{
	(void)suite;
	skip_program("configure found no cuda.h of CUDA 12.8 or later");
}
#endif
