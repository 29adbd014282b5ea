/* request.c - serve a request that the fast path has declined.
 *
 * It tries these in order, and ends with the first that gives a block.  4 to 9 are in grow.c.
 *
 *  1. This thread's cache, refilled from its home; or for a large block its stash.
 *  2. A quick search of the pool's free extents, for the block or for a new slab.  Before
 *     that, it adopts a slab from a thread that has many free blocks of the size.
 *     A request that can do without pinned memory stops here if many have just been refused.
 *  3. Freed blocks whose holds have ended, and then 1 and 2 again.
 *  4. A thorough search, repeated after this thread has emptied its cache.  It adopts any
 *     slab that another thread can spare.  Then the hook `adapt`.
 *  5. Pin what policy.c plans, after giving up idle regions: a hole, the next pages of the open
 *     area, or a new region.  The first request to come here starts the targets.
 *  6. Pin again: only the request's size, or after releases that were under way have made room.
 *     A pool with the hook `at_limit` chooses for itself among the remaining steps.
 *  7. Empty every thread's cache and give up all unused memory.  Then search regions of any size,
 *     and pin the least that will do.
 *  8. The same in a shortage, in which no other thread can take the room first.
 *  9. Have the client unpin some of its heap, and pin the least again, for as long as it can.
 * 10. Wait for device work that holds freed blocks, and begin again each time that one comes back.
 *
 * If all fail, the caller turns to its fallback. */
#include "engine/request.h"

#include "engine/fork.h"
#include "engine/grow.h"
#include "engine/helper.h"
#include "engine/hold.h"
#include "engine/idle.h"
#include "engine/policy.h"
#include "engine/usage.h"
#include "heap/threads.h"
#include "region/backlog.h"
#include "region/budget.h"
#include "target/call.h"

#include <string.h>

static pthread_key_t exit_key;
static bool has_exit_key;

static void on_thread_exit(void *unused)
{
	(void)unused;
	pin_thread_leave();
	pin_idle_review_if_needed();
}

static void create_key(void)
{
	has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

/* In this order, because pthread_setspecific may call malloc. */
static PIN_COLD void enrol_thread(struct pin_home *inherited)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	PIN_KEEP_ERRNO;

	pthread_once(&once, create_key);
	if (has_exit_key && pin_thread_enrol(inherited) &&
	    pthread_setspecific(exit_key, &exit_key) != 0)
		pin_thread_leave();
}

static inline bool is_small(const struct pin_request *request)
{
	return request->size <= PIN_SMALL_MOST && request->alignment <= PIN_GRANULE &&
	       !request->pool->policy.has_whole_blocks;
}

static inline unsigned int class_for(const struct pin_request *request)
{
	size_t size = pin_round_up(pin_max(request->size, 1), request->alignment);

	return pin_load(&request->pool->classes)[pin_size_step(size)];
}

/* With `error`, the pool may grow. */
static inline void *find_block(struct pin_pool *pool, struct pin_want *want,
			       struct pin_error *error)
{
	want->largest_area = pin_largest_area_for(want->size);
	return error ? pin_pool_grow(pool, want, error)
		     : pin_block_from_pool(pool, want, PIN_QUICK_LOOKS);
}

static void *take_small(const struct pin_request *request, struct pin_error *error)
{
	struct pin_pool *pool = request->pool;
	unsigned int size_class = class_for(request);

	if (unlikely(pin_thread_is_new()) && !request->may_not_enrol)
		enrol_thread(NULL);
	void *block = pin_cache_alloc(pool, size_class, request->owner);

	if (block)
		return block;
	struct pin_want want = pin_slab_want(pin_own_home(pool), size_class,
					     pin_load(&pool->bytes) < PIN_YOUNG_POOL);

	want.owner = request->owner;
	block = find_block(pool, &want, error);
	if (block)
		pin_idle_keep_slabs_to_cap();
	return block;
}

static inline void *take_stashed(struct pin_pool *pool, const struct pin_want *want)
{
	if (pool->policy.has_whole_blocks || want->alignment > PIN_GRANULE ||
	    want->size > PIN_STASHED_MOST)
		return NULL;
	void *block = pin_cache_alloc_large(pool, want->size, want->owner);

	if (!block && unlikely(pin_is_contended(pin_pool_lock(pool)))) {
		if (pin_thread_is_new())
			enrol_thread(NULL);
		if (pin_cache_open_stash(pool))
			pin_idle_expect_decay(pin_now_roughly());
	}
	return block;
}

PIN_INLINE void *take(struct pin_request *request, struct pin_error *error)
{
	struct pin_pool *pool = request->pool;

	request->is_zero = false;
	if (is_small(request))
		return take_small(request, error);
	size_t unit =
		pool->policy.has_whole_blocks ? pin_placement_unit(&pool->placement) : PIN_GRANULE;
	struct pin_want want = { .size = pin_round_up(pin_max(request->size, 1), unit),
				 .alignment = pin_max(request->alignment, PIN_GRANULE),
				 .slack = request->slack,
				 .owner = request->owner };

	void *block = take_stashed(pool, &want);

	if (block)
		return block;
	block = find_block(pool, &want, error);
	request->is_zero = want.is_zero;
	return block;
}

static void collect_holds(const struct pin_pool *pool, size_t enough)
{
	if (pin_may_call_drivers(pool) || !pool->policy.delegate(PIN_ERRAND_HOLDS))
		pin_holds_collect(pin_may_call_drivers(pool), enough);
}

/* malloc does not wait for a device, nor does a request that can do without pinned memory. */
static bool may_wait_for_holds(const struct pin_request *request)
{
	return pin_may_call_drivers(request->pool) && !request->is_lenient &&
	       pin_budget_could_fit(request->pool->placement.kind, request->size,
				    &(struct pin_error){ 0 });
}

struct retry {
	struct pin_request *request;
	void *block;
};

static bool take_again(void *arg, struct pin_error *error)
{
	struct retry *retry = arg;

	return (retry->block = take(retry->request, error)) != NULL;
}

static PIN_COLD void *take_after_holds(struct pin_request *request, struct pin_error *error)
{
	struct retry retry = { request, NULL };

	pin_holds_retry(take_again, &retry, request->size, may_wait_for_holds(request), error);
	return retry.block;
}

static void *take_with_growth(struct pin_request *request, struct pin_error *error)
{
	bool has_held_blocks = pin_held_bytes() > 0;

	/* Where buffers are used in turn, the oldest hold has ended and makes enough room.  So the
	 * others are polled only if it does not. */
	if (has_held_blocks) {
		collect_holds(request->pool, pin_max(request->size, PIN_SLAB_MOST));
		void *reused = take(request, NULL);

		if (reused)
			return reused;
		collect_holds(request->pool, PIN_ENDED_HOLDS);
	}
	void *block = take(request, error);

	if (block || error->code != ENOMEM || !(has_held_blocks || pin_held_bytes() > 0))
		return block;
	return take_after_holds(request, error);
}

/* At a limit, each try empties every cache and asks the kernel.  A thread that keeps being refused
 * makes that effort only once in so many pages, or when memory has been seen to come back. */
enum { PATIENT_TRIES = 16, PAGES_BETWEEN_TRIES = 1024 };

static PIN_TLS struct refusals {
	const struct pin_pool *pool;
	size_t budget_taken;
	size_t blocks;
	uint32_t pages_since;
	uint16_t count;
	uint16_t cause;
} refused;

bool pin_is_hopeless(const struct pin_pool *pool, size_t size, struct pin_error *error)
{
	size_t pages = refused.pages_since + 1 + size / PIN_GRANULE;

	if (unlikely(refused.count < PATIENT_TRIES || refused.pool != pool))
		return false;
	if (unlikely(pages >= PAGES_BETWEEN_TRIES || pin_budget_taken() < refused.budget_taken ||
		     pin_load(&pool->blocks) < refused.blocks)) {
		refused.count--; /* so requests are tried until one is really refused again */
		return false;
	}
	refused.pages_since = (uint32_t)pages;
	error->code = ENOMEM;
	error->cause = refused.cause;
	strcpy(error->text, "pinning has just been refused many times");
	return true;
}

static inline bool is_hopeless(const struct pin_request *request, struct pin_error *error)
{
	return unlikely(refused.count > 0) && request->is_lenient &&
	       pin_is_hopeless(request->pool, request->size, error);
}

static PIN_COLD void *take_unless_hopeless(struct pin_request *request, struct pin_error *error)
{
	if (pin_idle_bytes() == 0 && is_hopeless(request, error))
		return NULL;
	PIN_KEEP_ERRNO;
	void *block = take_with_growth(request, error);
	size_t count = refused.pool == request->pool ? refused.count : 0;

	if (block && count > 0)
		refused.count = 0;
	else if (!block && request->is_lenient)
		refused = (struct refusals){ request->pool,
					     pin_budget_taken(),
					     pin_load(&request->pool->blocks),
					     0,
					     (uint16_t)pin_min(count + 1, PATIENT_TRIES),
					     (uint16_t)error->cause };
	return block;
}

static inline bool is_decay_due(void)
{
	uint64_t due = pin_load(&pin_next_decay);

	return due != PIN_FOREVER && unlikely(pin_now_roughly() >= due);
}

/* A free cannot start the helper, so the releases that it has queued may be waiting for this. */
static PIN_COLD void hand_over_releases(void)
{
	PIN_KEEP_ERRNO;

	if (!pin_helper_start())
		pin_helper_take_backlog();
}

void *pin_block_alloc(struct pin_request *request, struct pin_error *error)
{
	if (unlikely((request->size | request->alignment) >= PIN_LARGEST)) {
		pin_refuse(error, PIN_CAUSE_OTHER,
			   "%s %zu is too large: it overflows the address space",
			   request->size >= PIN_LARGEST ? "size" : "alignment",
			   pin_max(request->size, request->alignment));
		return NULL;
	}
	if (pin_is_interrupted()) {
		pin_refuse(error, PIN_CAUSE_OTHER,
			   "a signal handler has interrupted the allocator");
		return NULL;
	}
	pin_assert(pin_is_power_of_two(request->alignment));
	pin_assert(request->owner > 0 && request->owner < PIN_OWNER_LIMIT);
	pin_enter();
	/* For a small block, even to look at the pool would be most of the cost. */
	if (is_small(request) && is_hopeless(request, error))
		return pin_cache_try_alloc(request->pool->index, pin_class_size(class_for(request)),
					   request->owner);
	void *block = take(request, NULL) ?: take_unless_hopeless(request, error);

	pin_assert(!block || ((uintptr_t)block % request->alignment == 0 &&
			      pin_packed_pool(pin_map_area(block)) == request->pool->index));
	pin_idle_review_if_needed();
	if (is_decay_due())
		pin_idle_decay();
	if (unlikely(pin_backlog_has(PIN_WORK_RELEASE)) && pin_may_call_drivers(request->pool))
		hand_over_releases();
	pin_usage_sample();
	return block;
}

void pin_block_free(const struct pin_block *block)
{
	/* A signal handler that has interrupted us can take no lock, so the block leaks.  Such a
	 * handler is as a rule about to exit. */
	if (pin_is_interrupted())
		return;
	pin_assert(block->owner > 0 && !block->slab != !block->extent);
	pin_enter();
	if (block->slab && unlikely(pin_thread_is_new()))
		enrol_thread(atomic_load(&block->slab->home));
	if (likely(!block->is_held) || !pin_holds_keep(block))
		pin_block_recycle(block);
	/* A region that a driver has would only wait for a helper, which a free cannot start. */
	if (unlikely(pin_area_emptied_at >= pin_load(&pin_next_decay)) && !pin_active_targets())
		pin_idle_decay();
	pin_idle_review_if_needed();
	pin_usage_sample();
}

bool pin_block_should_move(const struct pin_block *block, size_t size)
{
	if (block->slab || size >= block->size)
		return false;
	struct pin_area *area = block->extent->area;
	PIN_GUARD(pin_pool_lock(area->pool));

	return !area->is_reserved && pin_shrinking_strands(area->region.ready, block->size, size);
}
