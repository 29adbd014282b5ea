/* frontend.c - what the malloc replacement and the command call in the core. */
#include "api/frontend.h"

#include "engine/fork.h"
#include "engine/idle.h"
#include "engine/reclaim.h"
#include "engine/request.h"
#include "region/budget.h"
#include "region/obtain.h"
#include "target/start.h"

#include <string.h>

bool pin_malloc_set_up(void)
{
	static const struct pin_placement placement = { .kind = PIN_KIND_MALLOC };
	struct pin_error ignored;

	return pin_pool_for(&placement, &ignored) != NULL;
}

void *pin_malloc_take(size_t size, size_t alignment, unsigned int flags)
{
	struct pin_request request = { .pool = pin_pool_at(PIN_POOL_MALLOC),
				       .size = size,
				       .alignment = alignment,
				       .owner = PIN_OWNER_MALLOC,
				       .is_lenient = !pin_settings()->strict,
				       .may_not_enrol = flags & PIN_MALLOC_IN_KEY_TABLE };
	struct pin_error error;
	void *block = pin_block_alloc(&request, &error);

	if (likely(block))
		return flags & PIN_MALLOC_ZEROED && !request.is_zero ? memset(block, 0, size)
								     : block;
	if (request.is_lenient && !(flags & PIN_MALLOC_OPTIONAL) && error.cause != PIN_CAUSE_OTHER)
		pin_downgrade(&error, "malloc takes the rest from glibc, which is not pinned");
	return NULL;
}

void pin_malloc_free(void *address)
{
	struct pin_block block;

	pin_block_vet(address, &block, "free");
	pin_block_free(&block);
}

bool pin_malloc_resize(void *address, size_t size, size_t *old_size, bool *may_stay)
{
	struct pin_block block;

	pin_block_vet(address, &block, "realloc");
	*old_size = block.size;
	*may_stay = size <= block.size && !block.is_held;
	if (*may_stay && (size > block.size / 2 || block.size == PIN_LEAST_ALIGNMENT))
		return true;
	pin_enter();
	return size > PIN_SMALL_MOST && !pin_block_should_move(&block, size) &&
	       pin_block_resize(&block, size);
}

size_t pin_malloc_trim(void)
{
	PIN_KEEP_ERRNO;

	pin_enter();
	return pin_reclaim(false, false);
}

const struct pin_core pin_core = { pin_install_fork_handlers,
				   pin_helper_start,
				   pin_helper_watch,
				   pin_helper_before_fork,
				   pin_regions_expect_lead,
				   pin_targets_forbid,
				   pin_targets_may_join,
				   pin_target_exists,
				   &pin_is_heap_requested,
				   pin_budget,
				   pin_idle_cap,
				   pin_effective_method,
				   pin_plugin_file };
