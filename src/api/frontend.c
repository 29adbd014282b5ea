/* frontend.c - what the malloc replacement and the command call in the core. */
#include "api/frontend.h"

#include "api/stats.h"
#include "base/stderr.h"
#include "engine/fork.h"
#include "engine/idle.h"
#include "engine/policy.h"
#include "engine/reclaim.h"
#include "engine/request.h"
#include "engine/resize.h"
#include "engine/targets.h"
#include "region/backlog.h"
#include "region/obtain.h"
#include "target/call.h"
#include "target/loader.h"
#include "target/start.h"

#include <stdlib.h>

bool pin_malloc_set_up(enum pin_kind kind)
{
	struct pin_placement placement = { .kind = kind };
	struct pin_error ignored;

	return pin_pool_at(PIN_POOL_MALLOC) || pin_pool_for(&placement, &ignored);
}

static const char passed_on[] = "malloc takes the rest from glibc, which is not pinned";

static PIN_NOINLINE void *take_for_malloc(size_t size, size_t room, size_t alignment,
					  unsigned int flags)
{
	struct pin_request request = { .pool = pin_pool_at(PIN_POOL_MALLOC),
				       .size = pin_max(size, room),
				       .alignment = alignment,
				       .owner = PIN_OWNER_MALLOC,
				       .is_lenient = !pin_settings()->strict,
				       .may_not_enrol = flags & PIN_MALLOC_IN_KEY_TABLE };
	struct pin_error error;
	struct pin_block found;

	if (unlikely(pin_policy_of(request.pool)->is_pinned_on_use) && pin_exceeds_memory(size))
		return NULL;
	void *block = pin_block_alloc(&request, &error);

	if (unlikely(room) && block && pin_block_containing(block, &found) == PIN_BLOCK_LIVE &&
	    !found.slab)
		pin_block_set_note(&found, size);
	if (likely(block))
		return flags & PIN_MALLOC_ZEROED && !request.is_zero ? pin_pages_zero(block, size)
								     : block;
	if (request.is_lenient && !(flags & PIN_MALLOC_OPTIONAL) &&
	    error.cause != PIN_CAUSE_OTHER && !pin_policy_of(request.pool)->is_pinned_on_use)
		pin_downgrade(&error, passed_on);
	return NULL;
}

/* A program that has outgrown its limit comes here for nearly every block, and so is spared the
 * frame and the request of take_for_malloc(). */
void *pin_malloc_take(size_t size, size_t room, size_t alignment, unsigned int flags)
{
	struct pin_error error;

	if (size > PIN_SMALL_MOST || !pin_is_hopeless(pin_pool_at(PIN_POOL_MALLOC), size, &error))
		return take_for_malloc(size, room, alignment, flags);
	if (error.cause != PIN_CAUSE_OTHER)
		pin_downgrade(&error, passed_on);
	return NULL;
}

void pin_malloc_free(void *address)
{
	struct pin_block block;

	pin_block_vet(address, &block, "free");
	pin_block_free(&block);
}

void *pin_malloc_resize(void *address, size_t size, size_t *old_size, bool *may_stay)
{
	struct pin_block block;

	pin_block_vet(address, &block, "realloc");
	*old_size = block.size;
	*may_stay = size <= block.size && !block.is_held;
	if (block.slab || pin_is_interrupted())
		return *may_stay && (size > block.size / 2 || block.size == PIN_LEAST_ALIGNMENT)
			       ? address
			       : NULL;
	pin_enter();
	return pin_block_refit(&block, size) ? block.base : NULL;
}

size_t pin_malloc_trim(void)
{
	PIN_KEEP_ERRNO;

	pin_enter();
	return pin_reclaim(false, false);
}

static void get_malloc_usage(struct pin_usage *usage)
{
	*usage = (struct pin_usage){ 0 };
	pin_enter();
	if (pin_pool_at(PIN_POOL_MALLOC) && !pin_is_interrupted())
		pin_usage_get(pin_pool_at(PIN_POOL_MALLOC), usage);
}

static void enter_as_guest(void)
{
	pin_stderr_remember(true);
	if (secure_getenv("PINALLOC_STATS") && pin_settings()->stats)
		pin_stderr_keep_over_exit();
}

static enum pin_use_state use_count(struct pin_region *region, const char *start, size_t span,
				    size_t bytes)
{
	pin_enter();
	return pin_use_count(region, start, span, bytes);
}

static bool use_begin(struct pin_region *region)
{
	pin_enter();
	return pin_use_begin(region);
}

/* Idle regions give way first. */
static void use_register(struct pin_region *region, uintptr_t key, bool (*may_wait)(void))
{
	if (pin_budget_taken() + region->ready > pin_budget(PIN_KIND_ON_USE)) {
		pin_idle_make_way(pin_pool_at(PIN_POOL_MALLOC), 0);
		pin_helper_see_backlog_out(may_wait);
	}
	if (pin_use_want(region, key))
		pin_helper_see_backlog_out(may_wait);
}

static bool use_leave_alone(struct pin_region *region)
{
	pin_enter();
	return pin_use_leave_alone(region);
}

const struct pin_core pin_core = {
	.enter_as_guest = enter_as_guest,
	.get_malloc_usage = get_malloc_usage,
	.pages_call = pin_pages_call,
	.pages_yield = pin_pages_yield,
	.pages_lock_all = pin_pages_lock_all,
	.report_at_exit = pin_report_at_exit,
	.is_descendant = pin_is_descendant,
	.pages_lock_again = pin_pages_lock_again,
	.install_fork_handlers = pin_install_fork_handlers,
	.helper_watch = pin_helper_watch,
	.helper_before_fork = pin_helper_before_fork,
	.regions_expect_lead = pin_regions_expect_lead,
	.targets_forbid = pin_targets_forbid,
	.targets_may_join = pin_targets_may_join,
	.target_exists = pin_target_exists,
	.target_find_device = pin_target_find_device,
	.is_heap_requested = &pin_is_heap_requested,
	.allocator_use = pin_allocator_use,
	.runtime = &pin_runtime,
	.other_heap = &pin_other_heap,
	.await_loader = pin_await_loader,
	.join = pin_join,
	.budget = pin_budget,
	.idle_cap = pin_idle_cap,
	.effective_method = pin_effective_method,
	.plugin_file = pin_plugin_file,
	.use_begin = use_begin,
	.use_end = pin_use_end,
	.use_count = use_count,
	.use_register = use_register,
	.use_leave_alone = use_leave_alone,
	.use_end_registration = pin_use_end_registration,
	.use_end_registrations = pin_use_end_registrations,
	.budget_take = pin_budget_take,
	.budget_refund = pin_budget_refund,
	.guest = &pin_guest,
	.print = pin_print,
	.trace_counters = pin_trace_counters,
	.is_tracing = &pin_tracing,
	.plugin_host = &pin_plugin_host,
};
