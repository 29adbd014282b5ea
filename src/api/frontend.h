/* frontend.h - all that our own front ends may use of the core, beyond pinalloc.h.
 *
 * That is what stands here, the fast paths of heap/cache.h, the ranks, pin_settings(), pin_warn()
 * and pin_fatal().  It may change in any release.  The files of base/ that keep no state are linked
 * into each front end. */
#ifndef PIN_FRONTEND_H
#define PIN_FRONTEND_H

#include "api/allocator.h"
#include "base/diag.h"
#include "base/memory.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/trace.h"
#include "target/plugin-file.h"
#include "target/runtime.h"
#include "target/target.h"

/* For the OpenMP drop-in. */

/* Whether the address lies in the memory of pin_ allocators, which a client's is not. */
PIN_INLINE bool pin_may_own(const void *address)
{
	return pin_packed_pool(pin_map_area(address)) >= PIN_POOL_FIRST;
}

/* The allocator of the block at `address`; NULL unless pin_may_own().  Where no block is live,
 * it is the default allocator, so that passing the address on gets the misuse reported. */
PIN_PRIVATE pin_allocator_t *pin_owner(const void *address);

/* Counts this thread's last failure as a request that is served with unpinned memory. */
PIN_PRIVATE void pin_note_fallback(void);

/* The header that declares each function says what it does. */
extern PIN_PRIVATE const struct pin_core {
	void (*enter_as_guest)(void); /* the program knows nothing of us; for a constructor */
	int (*target_find_device)(const char *plugin, int ordinal);
	__typeof__(pin_runtime) *runtime;
	bool (*await_loader)(uint64_t patience);
	void (*join)(const char *plugin);

	/* For the command. */
	__typeof__(pin_allocator_use) *allocator_use;
	size_t (*idle_cap)(void);
	pin_method_t (*effective_method)(pin_method_t wanted);
	const struct pin_plugin_file *(*plugin_file)(int index);
} pin_core;

#endif
