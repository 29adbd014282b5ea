/* allocator.c - create, number and destroy allocators. */
#include "api/allocator.h"

#include "api/fail.h"
#include "api/frontend.h"
#include "base/meta.h"
#include "heap/block.h"
#include "heap/owned.h"

#include <errno.h>

/* Owners' numbers come in two ranges, so that a free can tell by the number alone whether a
 * pool_size must hear of it.  The default allocator has the first of each. */
static struct range {
	uint16_t next;
	uint16_t limit;
	struct pin_allocator *oldest_spare; /* reused first, to keep stale handles dead longest */
	struct pin_allocator *newest_spare;
} plain = { .next = PIN_OWNER_FIRST + 1, .limit = PIN_OWNER_COUNTED },
  counted = { .next = PIN_OWNER_COUNTED + 1, .limit = PIN_OWNER_LIMIT };

struct pin_allocator pin_default_allocator;

static struct pin_lock lock; /* for the ranges, the table and the serials */
static struct pin_allocator *by_owner[PIN_OWNER_LIMIT];
static uint64_t last_serial;

static uint64_t serial_of(const struct pin_allocator *allocator)
{
	/* Acquire, paired with the release in install(): publishes the traits. */
	return atomic_load_explicit(&allocator->serial, memory_order_acquire);
}

/* A block's owner was entered before the block was handed out. */
struct pin_allocator *pin_allocator_of(uint16_t owner)
{
	return by_owner[owner];
}

static struct pin_allocator *take_from(struct range *range)
{
	struct pin_allocator *allocator = range->oldest_spare;

	if (allocator) {
		range->oldest_spare = allocator->next_spare;
	} else if (range->next < range->limit && (allocator = pin_meta_alloc(sizeof(*allocator)))) {
		pin_store(&allocator->owner, range->next);
		by_owner[range->next++] = allocator;
	}
	return allocator;
}

static void keep_spare(struct pin_allocator *allocator)
{
	struct range *range = pin_load(&allocator->owner) < PIN_OWNER_COUNTED ? &plain : &counted;

	allocator->next_spare = NULL;
	*(range->oldest_spare ? &range->newest_spare->next_spare : &range->oldest_spare) =
		allocator;
	range->newest_spare = allocator;
}

/* With the lock held. */
static void install(struct pin_allocator *allocator, const struct pin_traits *traits,
		    const struct pin_sources *sources, struct pin_allocator *next)
{
	allocator->alignment = pin_is_given(traits->alignment)
				       ? pin_max(traits->alignment, PIN_LEAST_ALIGNMENT)
				       : PIN_LEAST_ALIGNMENT;
	allocator->pool_size = pin_is_given(traits->pool_size) ? traits->pool_size : 0;
	pin_store(&allocator->used, 0);
	allocator->fallback = pin_is_given(traits->fallback) ? (pin_trait_value_t)traits->fallback
							     : PIN_ATV_NULL_FB;
	allocator->is_lenient = allocator->fallback == PIN_ATV_DEFAULT_MEM_FB;
	allocator->next = next;
	allocator->next_serial = next ? serial_of(next) : 0;
	allocator->sources = *sources;
	pin_store(&allocator->block_count, 0);
	atomic_store_explicit(&allocator->serial, ++last_serial, memory_order_release);
}

void pin_allocator_list_block(struct pin_allocator *allocator, void *block)
{
	const struct pin_sources *sources = &allocator->sources;
	uint32_t index = pin_add(&allocator->block_count, 1);

	if (index < PIN_LISTED_BLOCKS)
		allocator->first_blocks[index] = block;
	else if (allocator->alignment == PIN_LEAST_ALIGNMENT && !allocator->pool_size &&
		 !sources->striped && !sources->nearest &&
		 !sources->pool->placement.device.is_required)
		atomic_store_explicit(&allocator->fast_pool, sources->pool->index,
				      memory_order_release);
}

/* Threads that race each read the setting, since that may start the targets and so must
 * happen under no lock.  The first to finish installs it. */
static bool set_up_default(struct pin_error *error)
{
	struct pin_allocator *allocator = &pin_default_allocator;
	struct pin_error complaint;
	struct pin_sources sources;
	struct pin_traits traits;
	bool is_good = pin_traits_parse(&traits, pin_settings()->allocator, &complaint) &&
		       pin_sources_find(&sources, &traits, &complaint);

	if (!is_good &&
	    !(pin_traits_parse(&traits, "", error) && pin_sources_find(&sources, &traits, error)))
		return false;
	pin_guard_fork(); /* this also draws the handlers into a static link */
	pin_lock(&lock);
	bool is_first = serial_of(allocator) == 0;

	if (is_first) {
		uint16_t owner =
			pin_is_given(traits.pool_size) ? PIN_OWNER_COUNTED : PIN_OWNER_FIRST;

		by_owner[owner] = allocator;
		pin_store(&allocator->owner, owner);
		install(allocator, &traits, &sources, NULL);
	}
	pin_unlock(&lock);
	if (!is_first)
		pin_sources_drop(&sources);
	else if (!is_good)
		pin_warn("PINALLOC_ALLOCATOR: %s; using the default traits", complaint.text);
	return true;
}

/* The setting's devices are not known yet to a plugin that allocates while it starts. */
static struct pin_allocator *stand_in_for_default(struct pin_error *error)
{
	static struct pin_allocator *stand_in; /* only the thread that is starting gets here */

	if (!stand_in && !(stand_in = pin_init_allocator(0, NULL)))
		pin_refuse_metadata(error);
	return stand_in;
}

struct pin_allocator *pin_allocator_use(struct pin_allocator *allocator, const char *function,
					struct pin_error *error)
{
	allocator = allocator ?: &pin_default_allocator;
	if (likely(serial_of(allocator) != 0))
		return allocator;
	if (allocator != &pin_default_allocator)
		pin_fatal("%s: allocator %p has been destroyed", function, (void *)allocator);
	if (pin_settings()->allocator[0] && pin_targets_are_starting_here())
		return stand_in_for_default(error);
	return set_up_default(error) ? allocator : NULL;
}

static bool is_alive(const struct pin_allocator *allocator)
{
	bool is_known = false;

	pin_lock(&lock);
	for (unsigned int owner = PIN_OWNER_FIRST; owner < plain.next; owner++)
		is_known |= by_owner[owner] == allocator;
	for (unsigned int owner = PIN_OWNER_COUNTED; owner < counted.next; owner++)
		is_known |= by_owner[owner] == allocator;
	pin_unlock(&lock);
	return is_known && serial_of(allocator) != 0;
}

static bool find_next(struct pin_allocator **next, const struct pin_traits *traits,
		      struct pin_error *error)
{
	*next = NULL;
	if (!pin_is_given(traits->fb_data))
		return true;
	*next = (struct pin_allocator *)traits->fb_data;
	if (!*next)
		return (*next = pin_allocator_use(NULL, "pin_init_allocator", error)) != NULL;
	return is_alive(*next) ||
	       pin_fail(error, EINVAL, "trait fb_data: %p is not a live allocator", (void *)*next);
}

pin_allocator_t *pin_init_allocator(int ntraits, const pin_trait_t list[])
{
	struct pin_allocator *next;
	struct pin_sources sources;
	struct pin_traits traits;
	struct pin_error error;

	pin_settings();
	if (!pin_traits_read(&traits, ntraits, list, &error) ||
	    !find_next(&next, &traits, &error) || !pin_sources_find(&sources, &traits, &error))
		return pin_report_null(&error);
	pin_lock(&lock);
	struct pin_allocator *allocator =
		(pin_is_given(traits.pool_size) ? NULL : take_from(&plain)) ?: take_from(&counted);
	bool is_full = counted.next == counted.limit;

	if (allocator)
		install(allocator, &traits, &sources, next);
	pin_unlock(&lock);
	if (allocator)
		return allocator;
	pin_sources_drop(&sources);
	if (is_full)
		return pin_reject_null(ENOMEM, "there are too many allocators; destroy some");
	pin_refuse_metadata(&error);
	return pin_report_null(&error);
}

static void free_listed_blocks(const struct pin_allocator *allocator)
{
	struct pin_block block;

	for (uint32_t i = 0; i < pin_load(&allocator->block_count); i++)
		if (pin_block_containing(allocator->first_blocks[i], &block) == PIN_BLOCK_LIVE &&
		    block.owner == pin_load(&allocator->owner))
			pin_free(block.base);
}

static void free_all_blocks(const struct pin_allocator *allocator)
{
	pin_for_each_pool(pool)
		if (pin_sources_include(&allocator->sources, pool) ||
		    (allocator->fallback == PIN_ATV_DEFAULT_MEM_FB &&
		     pool->placement.kind == PIN_KIND_PAGEABLE))
			pin_blocks_release_owned(pool, pin_load(&allocator->owner), pin_free);
}

void pin_destroy_allocator(pin_allocator_t *allocator)
{
	if (!allocator || allocator == &pin_default_allocator)
		return;
	if (atomic_exchange(&allocator->serial, 0) == 0)
		pin_fatal("pin_destroy_allocator: allocator %p has been destroyed",
			  (void *)allocator);
	pin_store(&allocator->fast_pool, 0);
	if (pin_load(&allocator->block_count) <= PIN_LISTED_BLOCKS)
		free_listed_blocks(allocator);
	else
		free_all_blocks(allocator);
	pin_sources_drop(&allocator->sources);
	pin_lock(&lock);
	keep_spare(allocator);
	pin_unlock(&lock);
}

void pin_allocators_fork(enum pin_fork_phase phase)
{
	pin_lock_over_fork(&lock, phase);
}
