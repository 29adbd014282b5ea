/* request.h - serve allocations from our allocators, following OpenMP's fallback traits. */
#ifndef PIN_OMP_REQUEST_H
#define PIN_OMP_REQUEST_H

#include "api/frontend.h"
#include "omp/allocator.h"
#include "omp/host-memory.h"

/* What a block of pinalloc's has without asking. */
enum { PIN_OMP_NATIVE_ALIGNMENT = 16 };

/* Here and below, an alignment of 0 asks for none. */
void *pin_omp_allocate_slowly(const struct pin_omp_allocator *allocator, size_t alignment,
			      size_t size);
void *pin_omp_allocate_zeroed(const struct pin_omp_allocator *allocator, size_t alignment,
			      size_t count, size_t size);

/* Host memory from our pool, or NULL.  It follows no fallback. */
void *pin_omp_try_host_memory(const struct pin_omp_allocator *allocator, size_t size);

/* As omp_realloc, for any block and any handles. */
void *pin_omp_reallocate(void *block, size_t size, omp_handle_t handle, omp_handle_t free_handle);

PIN_INLINE void *pin_omp_allocate(const struct pin_omp_allocator *allocator, size_t alignment,
				  size_t size)
{
	bool is_plain =
		alignment <= PIN_OMP_NATIVE_ALIGNMENT && pin_is_power_of_two(alignment ?: 1);
	void *block = likely(is_plain && allocator->native) ? pin_try_alloc(size, allocator->native)
							    : NULL;

	return likely(block) ? block : pin_omp_allocate_slowly(allocator, alignment, size);
}

/* Frees a block unless it is the runtime's, and tells whether it has.  With malloc replaced,
 * the runtime's blocks lie in pinalloc's regions too, but not in those of pin_ allocators.
 * The hints favour the runtime's blocks, which gain nothing here and so should lose nothing. */
PIN_INLINE bool pin_omp_release(void *block)
{
	if (likely(!pin_may_own(block)))
		return unlikely(!block) || (unlikely(pin_load(&pin_omp_borrowed_count)) &&
					    pin_omp_free_borrowed(block));
	pin_free(block);
	return true;
}

#endif
