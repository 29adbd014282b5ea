/* routines.c - the omp_ routines that C, C++ and Fortran programs call.
 *
 * Each needs a replacement of its own, because a runtime binds the calls among them internally.
 * What does not concern a pinned allocator goes to the runtime's routine of the same name. */
#include "omp/default.h"
#include "omp/request.h"

omp_handle_t omp_init_allocator(omp_space_t space, int ntraits, const omp_trait_t traits[])
{
	return pin_omp_init_allocator(PIN_OMP_NO_THREAD, space, ntraits, traits);
}

void omp_destroy_allocator(omp_handle_t handle)
{
	pin_omp_forget(handle);
	REAL(omp_destroy_allocator)(handle);
}

void omp_set_default_allocator(omp_handle_t handle)
{
	pin_omp_set_default(handle);
}

omp_handle_t omp_get_default_allocator(void)
{
	return pin_omp_default();
}

static PIN_NOINLINE void *allocate_with_any(size_t size, omp_handle_t handle)
{
	handle = pin_omp_resolve(handle);
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? pin_omp_allocate(allocator, 0, size) : REAL(omp_alloc)(size, handle);
}

/* The copies stay true: once open, a native allocator's fast path stays so until it is destroyed.
 */
static PIN_NOINLINE void *allocate_with_ours(size_t size, struct pin_omp_entry *entry)
{
	const struct pin_omp_allocator *allocator = pin_load(&entry->allocator);
	uint8_t pool = allocator->native ? atomic_load(&allocator->native->fast_pool) : 0;

	if (pool && !pin_load(&entry->fast_pool)) {
		pin_store(&entry->owner, pin_load(&allocator->native->owner));
		atomic_store_explicit(&entry->fast_pool, pool, memory_order_release);
	}
	return pin_omp_allocate_slowly(allocator, 0, size);
}

PIN_INLINE void *try_alloc(size_t size, struct pin_omp_entry *entry)
{
	/* Acquire, paired with the release in allocate_with_ours(): publishes the owner. */
	size_t pool = atomic_load_explicit(&entry->fast_pool, memory_order_acquire);

	if (unlikely(size - 1 >= PIN_SMALL_MOST))
		return NULL;
	return pin_cache_try_alloc(pool, size, pin_load(&entry->owner));
}

/* This and omp_free end every way in a jump, so they need no frame. */
PIN_HOT void *omp_alloc(size_t size, omp_handle_t handle)
{
	if (unlikely(handle == OMP_NULL_ALLOCATOR))
		return allocate_with_any(size, handle);
	struct pin_omp_entry *entry = pin_omp_table_entry(handle, UINTPTR_MAX);

	if (likely(entry)) {
		void *block = try_alloc(size, entry);

		return likely(block) ? block : allocate_with_ours(size, entry);
	}
	__typeof__(&omp_alloc) real = REAL_IF_FOUND(omp_alloc);

	if (unlikely(!real) || pin_omp_is_predefined(handle))
		return allocate_with_any(size, handle);
	return real(size, handle);
}

void *omp_aligned_alloc(size_t alignment, size_t size, omp_handle_t handle)
{
	handle = pin_omp_resolve(handle);
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? pin_omp_allocate(allocator, alignment, size)
			 : REAL(omp_aligned_alloc)(alignment, size, handle);
}

void *omp_calloc(size_t count, size_t size, omp_handle_t handle)
{
	handle = pin_omp_resolve(handle);
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? pin_omp_allocate_zeroed(allocator, 0, count, size)
			 : REAL(omp_calloc)(count, size, handle);
}

void *omp_aligned_calloc(size_t alignment, size_t count, size_t size, omp_handle_t handle)
{
	handle = pin_omp_resolve(handle);
	const struct pin_omp_allocator *allocator = pin_omp_find(handle);

	return allocator ? pin_omp_allocate_zeroed(allocator, alignment, count, size)
			 : REAL(omp_aligned_calloc)(alignment, count, size, handle);
}

void *omp_realloc(void *block, size_t size, omp_handle_t handle, omp_handle_t free_handle)
{
	return pin_omp_reallocate(block, size, handle, free_handle);
}

static PIN_NOINLINE void free_any(void *block, omp_handle_t handle)
{
	if (!pin_omp_release(block))
		REAL(omp_free)(block, pin_omp_runtime_owner(handle));
}

/* With malloc replaced, the runtime's blocks lie in the client's pool, whose cache is never the
 * recent one. */
PIN_HOT void omp_free(void *block, omp_handle_t handle)
{
	struct pin_map_leaf *leaf = pin_map_leaf(block);

	if (likely(leaf)) {
		if (unlikely(!pin_cache_try_push(pin_recent.cache, pin_leaf_entry(leaf, block),
						 block, 0)))
			free_any(block, handle);
		return;
	}
	__typeof__(&omp_free) real = REAL_IF_FOUND(omp_free);

	if (unlikely(!real || !block || pin_load(&pin_omp_borrowed_count)))
		free_any(block, handle);
	else
		real(block, pin_omp_runtime_owner(handle));
}

/* Fortran calls the routines above for allocating and freeing, and these for the rest. */

static omp_handle_t from_fortran(omp_fortran_handle_t handle)
{
	return pin_omp_runtime_is_llvm() ? handle.value : *handle.reference;
}

omp_handle_t omp_init_allocator_(const omp_space_t *space, const int32_t *ntraits,
				 const omp_trait_t traits[])
{
	return omp_init_allocator(*space, *ntraits, traits);
}

omp_handle_t omp_init_allocator_8_(const omp_space_t *space, const int64_t *ntraits,
				   const omp_trait_t traits[])
{
	return omp_init_allocator(*space, (int)*ntraits, traits);
}

void omp_destroy_allocator_(omp_fortran_handle_t handle)
{
	omp_destroy_allocator(from_fortran(handle));
}

void omp_set_default_allocator_(omp_fortran_handle_t handle)
{
	pin_omp_set_default(from_fortran(handle));
}

omp_handle_t omp_get_default_allocator_(void)
{
	return pin_omp_default();
}
