/* directives.c - the calls that compilers emit for the allocate clause and directive. */
#include "omp/default.h"
#include "omp/environment.h"
#include "omp/request.h"

/* Compiled code does not check for NULL, so OpenMP turns null_fb into abort_fb here. */
static void *allocate_variable(const struct pin_omp_allocator *allocator, size_t alignment,
			       size_t size)
{
	void *block = pin_omp_allocate(allocator, alignment, size);

	if (!block && size)
		pin_fatal("an OpenMP allocate clause or directive cannot have its %zu bytes: %s",
			  size, pin_last_error());
	return block;
}

void *GOMP_alloc(size_t alignment, size_t size, omp_handle_t handle)
{
	handle = pin_omp_resolve(handle);
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? allocate_variable(allocator, alignment, size)
			 : REAL(GOMP_alloc)(alignment, size, handle);
}

void GOMP_free(void *block, omp_handle_t handle)
{
	if (!pin_omp_release(block))
		REAL(GOMP_free)(block, pin_omp_runtime_owner(handle));
}

/* Whether clang's code runs in a process where libgomp came first.  Handles and blocks are then
 * libgomp's, which libomp would misread.  With no thread, libomp calls about a handle of its
 * own. */
static bool is_for_libgomp(int thread)
{
	return thread >= 0 && !pin_omp_runtime_is_llvm();
}

/* clang 14 passes only the low half of a handle, sign-extended, when it compiles C. */
static omp_handle_t restore(omp_handle_t handle)
{
	if (handle <= OMP_LAST_PREDEFINED_ALLOC || handle != (omp_handle_t)(int32_t)handle ||
	    pin_omp_table_find(handle))
		return handle;
	const struct pin_omp_allocator *allocator = pin_omp_table_match(handle, UINT32_MAX);

	return allocator && (uint32_t)allocator->handle == (uint32_t)handle ? allocator->handle
									    : handle;
}

omp_handle_t __kmpc_init_allocator(int thread, omp_space_t space, int ntraits,
				   const omp_trait_t traits[])
{
	struct pin_omp_setting setting;

	/* With no thread yet, libomp is starting, and these traits are its faulty reading of
	 * OMP_ALLOCATOR.  default.c supplies that allocator. */
	if (thread < 0 && pin_omp_read_setting(&setting))
		return OMP_DEFAULT_MEM_ALLOC;
	return pin_omp_init_allocator(is_for_libgomp(thread) ? PIN_OMP_NO_THREAD : thread, space,
				      ntraits, traits);
}

void __kmpc_destroy_allocator(int thread, omp_handle_t handle)
{
	pin_omp_forget(handle);
	if (is_for_libgomp(thread))
		REAL(omp_destroy_allocator)(handle);
	else
		REAL(__kmpc_destroy_allocator)(thread, handle);
}

void *__kmpc_alloc(int thread, size_t size, omp_handle_t handle)
{
	if (is_for_libgomp(thread))
		return GOMP_alloc(1, size, restore(handle));
	handle = pin_omp_resolve(restore(handle));
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? allocate_variable(allocator, 0, size)
			 : REAL(__kmpc_alloc)(thread, size, handle);
}

void *__kmpc_aligned_alloc(int thread, size_t alignment, size_t size, omp_handle_t handle)
{
	if (is_for_libgomp(thread))
		return GOMP_alloc(alignment ?: 1, size, restore(handle));
	handle = pin_omp_resolve(restore(handle));
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? allocate_variable(allocator, alignment, size)
			 : REAL(__kmpc_aligned_alloc)(thread, alignment, size, handle);
}

void *__kmpc_calloc(int thread, size_t count, size_t size, omp_handle_t handle)
{
	if (is_for_libgomp(thread))
		return omp_calloc(count, size, handle);
	handle = pin_omp_resolve(handle);
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? pin_omp_allocate_zeroed(allocator, 0, count, size)
			 : REAL(__kmpc_calloc)(thread, count, size, handle);
}

void *__kmpc_realloc(int thread, void *block, size_t size, omp_handle_t handle,
		     omp_handle_t free_handle)
{
	(void)thread; /* libomp's omp_realloc is this routine with the caller's own number */
	return pin_omp_reallocate(block, size, handle, free_handle);
}

void __kmpc_free(int thread, void *block, omp_handle_t handle)
{
	if (is_for_libgomp(thread))
		GOMP_free(block, restore(handle));
	else if (!pin_omp_release(block))
		REAL(__kmpc_free)(thread, block, pin_omp_runtime_owner(restore(handle)));
}
