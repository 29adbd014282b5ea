/* frontend.h - what our own front ends use of the core, beyond pinalloc.h.
 *
 * It is what these headers mark PIN_PRIVATE, and may change in any release. */
#ifndef PIN_FRONTEND_H
#define PIN_FRONTEND_H

#include "api/allocator.h"
#include "base/diag.h"
#include "base/memory.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "heap/cache.h"
#include "region/budget.h"
#include "region/obtain.h"
#include "target/start.h"

/* The fast paths.  Each may decline, with nothing changed, in favour of pin_alloc or pin_free.
 * The allocator is not NULL. */
PIN_INLINE void *pin_try_alloc(size_t size, pin_allocator_t *allocator)
{
	size_t pool = atomic_load_explicit(&allocator->fast_pool, memory_order_acquire);

	if (unlikely(size - 1 >= PIN_SMALL_MOST))
		return NULL;
	return pin_cache_try_alloc(pool, size, pin_load(&allocator->owner));
}

/* Frees malloc's blocks too, so ask pin_may_own() first if those must go elsewhere. */
PIN_INLINE bool pin_try_free(void *block)
{
	return pin_cache_try_free(block);
}

/* Whether the address lies in the memory of pin_ allocators, which malloc's is not. */
PIN_INLINE bool pin_may_own(const void *address)
{
	return pin_packed_pool(pin_map_area(address)) >= PIN_POOL_FIRST;
}

/* The allocator of the block at `address`; NULL unless pin_may_own().  Where no block is live,
 * it is the default allocator, so that passing the address on gets the misuse reported. */
PIN_PRIVATE pin_allocator_t *pin_owner(const void *address);

/* Counts a failed request that is served with unpinned memory, and reports it once for each
 * cause.  The second takes this thread's last failure. */
void pin_count_fallback(const struct pin_error *error);
PIN_PRIVATE void pin_note_fallback(void);

/* Installs the fork handlers if that has not been done.  The earlier the better: handlers
 * installed after ours may allocate. */
PIN_PRIVATE void pin_guard_fork(void);

#endif
