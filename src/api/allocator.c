/* allocator.c - create, number and destroy allocators. */
#include "api/allocator.h"

#include "api/fail.h"
#include "api/stats.h"
#include "base/diag.h"
#include "base/meta.h"
#include "base/settings.h"
#include "engine/fork.h"
#include "engine/request.h"
#include "heap/search.h"
#include "target/start.h"

/* A static link takes only the files that are referred to.  Every use of the heap needs this one,
 * so it refers to the one that prints the summary at exit. */
static __attribute__((used)) void (*const at_exit)(void) = pin_report_at_exit;

/* Listing a block costs about as much as searching this many. */
enum { SEARCHES_PER_LISTING = 32, SERVED_PER_RECORD = 63 };

struct pin_served {
	struct pin_served *older;
	void *blocks[SERVED_PER_RECORD];
};

/* Owners' numbers come in two ranges, so that a free can tell by the number alone whether a
 * pool_size must hear of it.  The default allocator has the first of each. */
static struct range {
	uint16_t next PIN_GUARDED_BY(pin_allocators_lock);
	uint16_t limit;
	/* The oldest is reused first, to keep stale handles dead longest. */
	struct pin_queue spares PIN_GUARDED_BY(pin_allocators_lock);
} plain = { .next = PIN_OWNER_FIRST + 1, .limit = PIN_OWNER_COUNTED },
  counted = { .next = PIN_OWNER_COUNTED + 1, .limit = PIN_OWNER_LIMIT };

struct pin_allocator pin_default_allocator;

static struct pin_ranges by_address PIN_GUARDED_BY(pin_allocators_lock);

/* Mapped on first need, as it is large. */
static struct pin_allocator **by_owner PIN_GUARDED_BY(pin_allocators_lock);
static uint64_t last_serial PIN_GUARDED_BY(pin_allocators_lock);

static uint64_t serial_of(const struct pin_allocator *allocator)
{
	/* Acquire, paired with the release in install(): publishes the traits. */
	return atomic_load_explicit(&allocator->serial, memory_order_acquire);
}

/* Unchecked: a block's owner was entered before the block was handed out, and entries never change.
 */
struct pin_allocator *pin_allocator_of(uint16_t owner) PIN_UNCHECKED
{
	if (owner == PIN_OWNER_FIRST || owner == PIN_OWNER_COUNTED)
		return &pin_default_allocator;
	pin_assert(owner < PIN_OWNER_FIRST || (owner < PIN_OWNER_LIMIT && by_owner[owner]));
	return owner < PIN_OWNER_FIRST ? NULL : by_owner[owner];
}

static struct pin_allocator *take_from(struct range *range) PIN_REQUIRES(pin_allocators_lock)
{
	struct pin_allocator *allocator =
		pin_list_entry(range->spares.list.first, struct pin_allocator, link);

	if (!by_owner && !(by_owner = pin_meta_map(PIN_OWNER_LIMIT * sizeof(void *))))
		return NULL;
	if (allocator) {
		pin_queue_remove(&range->spares, &allocator->link);
	} else if (range->next < range->limit && (allocator = pin_meta_alloc(sizeof(*allocator)))) {
		pin_store(&allocator->owner, range->next);
		by_owner[range->next++] = allocator;
		pin_ranges_add(&by_address, &allocator->span, allocator, 1);
	}
	return allocator;
}

static void install(struct pin_allocator *allocator, const struct pin_traits *traits,
		    const struct pin_sources *sources, struct pin_allocator *next)
	PIN_REQUIRES(pin_allocators_lock)
{
	pin_assert_locked(&pin_allocators_lock);
	pin_assert(serial_of(allocator) == 0 && !allocator->served && allocator->listed == 0);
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
	pin_store(&allocator->is_listing, true);
	atomic_store_explicit(&allocator->serial, ++last_serial, memory_order_release);
}

static void stop_listing(struct pin_allocator *allocator) PIN_REQUIRES(pin_allocators_lock)
{
	const struct pin_sources *sources = &allocator->sources;

	for (struct pin_served *served; (served = allocator->served);) {
		allocator->served = served->older;
		pin_meta_free(served, sizeof(*served));
	}
	allocator->listed = 0;
	pin_store(&allocator->is_listing, false);
	if (allocator->alignment == PIN_LEAST_ALIGNMENT && !allocator->pool_size &&
	    !sources->striped && !sources->nearest && !sources->pool->placement.device.is_required)
		atomic_store_explicit(&allocator->fast_pool, sources->pool->index,
				      memory_order_release);
}

static bool is_searched(const struct pin_allocator *allocator, const struct pin_pool *pool)
{
	return pin_sources_include(&allocator->sources, pool) ||
	       (allocator->fallback == PIN_ATV_DEFAULT_MEM_FB &&
		pool->placement.kind == &pin_pageable_kind);
}

static bool lengthen_list(struct pin_allocator *allocator) PIN_REQUIRES(pin_allocators_lock)
{
	size_t to_search = 0;

	pin_for_each_pool(pool)
		to_search += is_searched(allocator, pool) ? pin_load(&pool->blocks) : 0;
	struct pin_served *served = allocator->listed <= to_search / SEARCHES_PER_LISTING
					    ? pin_meta_alloc(sizeof(*served))
					    : NULL;

	if (served) {
		served->older = allocator->served;
		allocator->served = served;
	}
	return served != NULL;
}

void pin_allocator_list_block(struct pin_allocator *allocator, void *block)
{
	PIN_GUARD(&pin_allocators_lock);
	size_t index = allocator->listed % SERVED_PER_RECORD;

	if (pin_load(&allocator->is_listing) && (index > 0 || lengthen_list(allocator))) {
		allocator->served->blocks[index] = block;
		allocator->listed++;
	} else {
		stop_listing(allocator);
	}
}

static const char *default_traits(void)
{
	return pin_settings_fix(PIN_PAST_DEFAULT_ALLOCATOR)->allocator;
}

/* Threads that race each read the setting, since that may start the targets and so must
 * happen under no lock.  The first to finish installs it. */
static bool set_up_default(struct pin_error *error)
{
	struct pin_allocator *allocator = &pin_default_allocator;
	struct pin_error complaint;
	struct pin_sources sources;
	struct pin_traits traits;
	bool is_good = pin_traits_parse(&traits, default_traits(), &complaint) &&
		       pin_sources_find(&sources, &traits, &complaint);

	if (!is_good &&
	    !(pin_traits_parse(&traits, "", error) && pin_sources_find(&sources, &traits, error)))
		return false;
	pin_lock(&pin_allocators_lock);
	bool is_first = serial_of(allocator) == 0;

	if (is_first) {
		uint16_t owner =
			pin_is_given(traits.pool_size) ? PIN_OWNER_COUNTED : PIN_OWNER_FIRST;

		pin_store(&allocator->owner, owner);
		install(allocator, &traits, &sources, NULL);
		stop_listing(allocator);
	}
	pin_unlock(&pin_allocators_lock);
	if (!is_first)
		pin_sources_drop(&sources);
	else if (!is_good)
		pin_warn("PINALLOC_ALLOCATOR: %s; using the default traits", complaint.text);
	return true;
}

/* The setting's devices are not known yet to a plugin that allocates while it starts. */
static struct pin_allocator *stand_in_for_default(struct pin_error *error)
{
	static _Atomic(struct pin_allocator *) stand_in; /* threads that race each make one */
	struct pin_allocator *allocator = atomic_load(&stand_in) ?: pin_init_allocator(0, NULL);

	if (allocator)
		atomic_store(&stand_in, allocator);
	else
		pin_refuse_metadata(error);
	return allocator;
}

struct pin_allocator *pin_allocator_use(struct pin_allocator *allocator, const char *function,
					struct pin_error *error)
{
	allocator = allocator ?: &pin_default_allocator;
	if (likely(serial_of(allocator) != 0))
		return allocator;
	if (allocator != &pin_default_allocator)
		pin_fatal("%s: allocator %p has been destroyed", function, (void *)allocator);
	if (default_traits()[0] && pin_targets_are_starting_here())
		return stand_in_for_default(error);
	return set_up_default(error) ? allocator : NULL;
}

static bool is_alive(const struct pin_allocator *allocator)
{
	pin_lock(&pin_allocators_lock);
	bool is_known = allocator == &pin_default_allocator ||
			pin_ranges_next(&by_address, allocator, 1, NULL);

	pin_unlock(&pin_allocators_lock);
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
	if (!pin_traits_read(&traits, PIN_FOR_ALLOCATOR, ntraits, list, &error) ||
	    !find_next(&next, &traits, &error) || !pin_sources_find(&sources, &traits, &error))
		return pin_report_null(&error);
	pin_lock(&pin_allocators_lock);
	struct pin_allocator *allocator =
		(pin_is_given(traits.pool_size) ? NULL : take_from(&plain)) ?: take_from(&counted);
	bool is_full = counted.next == counted.limit;

	if (allocator)
		install(allocator, &traits, &sources, next);
	pin_unlock(&pin_allocators_lock);
	if (allocator)
		return allocator;
	pin_sources_drop(&sources);
	if (is_full)
		return pin_reject_null(ENOMEM, "there are too many allocators; destroy some");
	pin_refuse_metadata(&error);
	return pin_report_null(&error);
}

/* As pin_free, but its pool_size need not hear of it. */
static void free_block(void *address)
{
	struct pin_block block;

	pin_block_note_destroyed(address);
	if (pin_cache_try_free(address))
		return;
	pin_block_vet(address, &block, "pin_destroy_allocator");
	pin_block_free(&block);
}

static const struct pin_served *list_of(const struct pin_allocator *allocator)
{
	PIN_GUARD(&pin_allocators_lock);
	return allocator->served;
}

/* A destroyed allocator's list no longer changes. */
static void free_listed_blocks(const struct pin_allocator *allocator)
{
	struct pin_block block;

	for (const struct pin_served *served = list_of(allocator); served; served = served->older)
		for (int i = 0; i < SERVED_PER_RECORD && served->blocks[i]; i++)
			if (pin_block_containing(served->blocks[i], &block) == PIN_BLOCK_LIVE &&
			    block.owner == pin_load(&allocator->owner))
				free_block(block.base);
}

static void free_all_blocks(const struct pin_allocator *allocator)
{
	pin_for_each_pool(pool)
		if (is_searched(allocator, pool))
			pin_blocks_release_owned(pool, pin_load(&allocator->owner), free_block);
}

void pin_destroy_allocator(pin_allocator_t *allocator)
{
	if (!allocator || allocator == &pin_default_allocator)
		return;
	if (atomic_exchange(&allocator->serial, 0) == 0)
		pin_fatal("pin_destroy_allocator: allocator %p has been destroyed",
			  (void *)allocator);
	pin_enter();
	if (pin_load(&allocator->is_listing))
		free_listed_blocks(allocator);
	else
		free_all_blocks(allocator);
	pin_sources_drop(&allocator->sources);
	PIN_GUARD(&pin_allocators_lock);
	stop_listing(allocator);
	pin_store(&allocator->fast_pool, 0);
	pin_queue_append(pin_load(&allocator->owner) < PIN_OWNER_COUNTED ? &plain.spares
									 : &counted.spares,
			 &allocator->link);
}
