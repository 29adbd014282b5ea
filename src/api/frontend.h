/* frontend.h - all that our own front ends may use of the core, beyond pinalloc.h.
 *
 * That is what stands here, the fast paths of heap/cache.h, pin_is_helper, the ranks,
 * pin_settings(), pin_warn() and pin_fatal().  It may change in any release.  The files of base/
 * that keep no state are linked into each front end. */
#ifndef PIN_FRONTEND_H
#define PIN_FRONTEND_H

#include "api/allocator.h"
#include "base/diag.h"
#include "base/memory.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/trace.h"
#include "engine/helper.h"
#include "engine/hold.h"
#include "engine/pages.h"
#include "engine/usage.h"
#include "region/budget.h"
#include "region/use.h"
#include "target/plugin-file.h"
#include "target/runtime.h"

/* For the OpenMP drop-in. */

/* Whether the address lies in the memory of pin_ allocators, which malloc's is not. */
PIN_INLINE bool pin_may_own(const void *address)
{
	return pin_packed_pool(pin_map_area(address)) >= PIN_POOL_FIRST;
}

/* The allocator of the block at `address`; NULL unless pin_may_own().  Where no block is live,
 * it is the default allocator, so that passing the address on gets the misuse reported. */
PIN_PRIVATE pin_allocator_t *pin_owner(const void *address);

/* Counts this thread's last failure as a request that is served with unpinned memory. */
PIN_PRIVATE void pin_note_fallback(void);

/* For the malloc replacement.  None of these calls a driver or changes errno. */

enum {
	PIN_MALLOC_ZEROED = 1,
	PIN_MALLOC_OPTIONAL = 2,    /* a failure is no downgrade */
	PIN_MALLOC_IN_KEY_TABLE = 4 /* the caller may be pthread_setspecific */
};

PIN_PRIVATE bool pin_malloc_set_up(enum pin_kind kind);

/* `room`, if not 0, is what the block may soon grow to. */
PIN_PRIVATE void *pin_malloc_take(size_t size, size_t room, size_t alignment, unsigned int flags);
PIN_PRIVATE void pin_malloc_free(void *block);
PIN_PRIVATE size_t pin_malloc_trim(void);

/* Returns the block if it now serves `size` with no copy.  If not, `may_stay` tells whether it
 * could, should there be no other. */
PIN_PRIVATE void *pin_malloc_resize(void *block, size_t size, size_t *old_size, bool *may_stay);

/* For the library that pins on use.  The address must lie in a live block, or in none of ours. */
PIN_INLINE struct pin_region *pin_mallocs_region(const void *address)
{
	uint64_t word = pin_map_area(address);
	struct pin_area *area = pin_packed_record(word);

	return pin_packed_pool(word) == PIN_POOL_MALLOC ? &area->region : NULL;
}

/* The rest, for the malloc replacements and the command.  The header that declares each function
 * says what it does. */
extern PIN_PRIVATE const struct pin_core {
	void (*enter_as_guest)(void); /* the program knows nothing of us; for a constructor */
	void (*get_malloc_usage)(struct pin_usage *usage);
	int (*pages_call)(enum pin_page_call call, char *start, size_t size, int arg);
	bool (*pages_yield)(size_t size);
	int (*pages_lock_all)(int flags);
	void (*pages_lock_again)(void);
	void (*report_at_exit)(void);
	void (*install_fork_handlers)(void);
	void (*helper_watch)(const char *plugin);
	void (*helper_before_fork)(void);
	void (*regions_expect_lead)(void);
	bool (*is_descendant)(void);
	void (*targets_forbid)(const char *plugin);
	bool (*targets_may_join)(const char *plugin);
	bool (*target_exists)(const char *plugin);
	int (*target_find_device)(const char *plugin, int ordinal);
	const atomic_bool *is_heap_requested;
	__typeof__(pin_allocator_use) *allocator_use;
	__typeof__(pin_runtime) *runtime;
	__typeof__(pin_other_heap) *other_heap;
	bool (*await_loader)(uint64_t patience);
	void (*join)(const char *plugin);
	size_t (*budget)(enum pin_kind kind);
	size_t (*idle_cap)(void);
	pin_method_t (*effective_method)(pin_method_t wanted);
	const struct pin_plugin_file *(*plugin_file)(int index);

	__typeof__(pin_use_begin) *use_begin;
	__typeof__(pin_use_end) *use_end;
	__typeof__(pin_use_count) *use_count;

	/* Has the helper register it, and waits for that as long as `may_wait` allows. */
	void (*use_register)(struct pin_region *region, uintptr_t key, bool (*may_wait)(void));
	__typeof__(pin_use_end_registration) *use_end_registration;
	__typeof__(pin_use_leave_alone) *use_leave_alone;
	__typeof__(pin_use_end_registrations) *use_end_registrations;
	__typeof__(pin_budget_take) *budget_take;
	__typeof__(pin_budget_refund) *budget_refund;
	__typeof__(pin_guest) *guest;
	__typeof__(pin_print) *print;
	__typeof__(pin_trace_counters) *trace_counters;
	const atomic_bool *is_tracing;
	const struct pin_host *plugin_host;
} pin_core;

#endif
