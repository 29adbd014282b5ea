/* set-up.c - become the core's client, with a heap that is locked or one that is pinned on use. */
#include "base/settings.h"
#include "malloc/alteration.h"
#include "malloc/locked.h"
#include "malloc/route.h"
#include "malloc/use-heap.h"
#include "malloc/yield.h"

static size_t size_of_foreign(void *block)
{
	return pin_load(&pin_front_end)->usable_size(block);
}

static void free_foreign(void *block)
{
	pin_load(&pin_front_end)->free(block);
}

static void decay(void)
{
	pin_load(&pin_front_end)->decay();
}

static void summarize(int fd)
{
	pin_load(&pin_front_end)->summarize(fd);
}

static void inherit_on_use(struct pin_area *area)
{
	pin_alterations_inherit(area);
	pin_use_inherit(area);
}

#define SHARED_HOOKS                                                       \
	.vacate = pin_alterations_undo, .thread_left = pin_close_shortcut, \
	.size_of_foreign = size_of_foreign, .free_foreign = free_foreign

static const struct pin_client locking_client = { SHARED_HOOKS, .inherit = pin_alterations_inherit,
						  .yield = pin_yield_to_request,
						  .offer_heap = pin_offer_locked_heap };

static const struct pin_client on_use_client = {
	SHARED_HOOKS,   .inherit = inherit_on_use, .offer_heap = pin_refuse_to_offer_heap,
	.decay = decay, .summarize = summarize,    .delays_releases = true
};

/* A block that is pinned on use takes a region, which a small one is not worth. */
static size_t find_least_size(bool pins_on_use)
{
	const struct pin_size_setting *setting = &pin_settings()->min_size;

	if (!pins_on_use)
		return setting->bytes;
	return setting->is_set ? pin_max(setting->bytes, 2 * PIN_SMALL_MOST) : PIN_MIB;
}

/* Threads that race here store the same values, and one of them makes the pool. */
bool pin_malloc_set_up(const struct pin_front_end *front_end, size_t *least_size)
{
	const struct pin_front_end *first = NULL;

	if (atomic_compare_exchange_strong(&pin_front_end, &first, front_end))
		first = front_end;
	*least_size = find_least_size(first->pins_on_use);
	pin_store(&pin_malloc_least_size, *least_size);
	if (first->pins_on_use)
		pin_pool_for_client(&pin_on_use_kind, &pin_on_use_policy, &on_use_client);
	else
		pin_pool_for_client(&pin_locked_kind, &pin_locked_policy, &locking_client);
	return pin_pool_at(PIN_POOL_CLIENT);
}
