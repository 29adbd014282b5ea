/* hold.c - record holds, poll them, and recycle blocks when their last one ends.
 *
 * A block's state has PIN_HELD exactly while it has a record here, which is all
 * that the fast path sees of this.  A hold that is being polled stays listed, so
 * the poller can go on from it. */
#include "heap/hold.h"

#include "base/diag.h"
#include "base/meta.h"
#include "target/call.h"

#include <errno.h>

#define LONGEST_PAUSE PIN_MILLISECOND
enum { LEAST_BUCKETS = 256, LEAST_BACKLOG = 256 };

struct held {
	struct pin_block block;
	struct pin_link link;
	size_t holds;
	bool is_freed;
};

struct hold {
	struct pin_link link;
	struct pin_work work;
	struct held *held;
	uint64_t serial : 63;
	uint64_t is_polled : 1;
};

static struct pin_lock lock;
static struct pin_queue holds;                 /* under lock */
static struct pin_list *buckets;               /* under lock; of held blocks, by address */
static size_t bucket_count;                    /* under lock */
static uint64_t last_serial;                   /* under lock */
static _Atomic size_t hold_count;              /* written under lock */
static _Atomic size_t freed_bytes;             /* written under lock */
static _Atomic size_t backlog = LEAST_BACKLOG; /* the count at which a new hold collects */
static PIN_TLS bool is_polling;
static PIN_TLS size_t wanted; /* the bytes at which this thread's poll may stop */

static struct pin_list *bucket_of(const void *base)
{
	return &buckets[((uintptr_t)base * UINT64_C(0x9e3779b97f4a7c15) >> 32) &
			(bucket_count - 1)];
}

static struct held *find(const struct pin_block *block)
{
	if (!(pin_load(block->state) & PIN_HELD))
		return NULL;
	pin_list_for_each(struct held, held, bucket_of(block->base), link)
		if (held->block.base == block->base)
			return held;
	return NULL;
}

/* A table that cannot grow only gets slower. */
static bool fit_buckets(void)
{
	size_t old_count = bucket_count;
	size_t count = pin_max(4 * old_count, LEAST_BUCKETS);
	struct pin_list *old = buckets;
	struct pin_list *fresh =
		pin_load(&hold_count) < old_count ? NULL : pin_meta_alloc(count * sizeof(*fresh));

	if (!fresh)
		return old != NULL;
	buckets = fresh;
	bucket_count = count;
	for (size_t index = 0; index < old_count; index++) {
		for (struct held *held;
		     (held = pin_list_entry(old[index].first, struct held, link));) {
			pin_list_remove(&held->link);
			pin_list_push(bucket_of(held->block.base), &held->link);
		}
	}
	pin_meta_free(old, old_count * sizeof(*old));
	return true;
}

static void enter_hold(struct hold *hold, const struct pin_block *block, struct held *spare)
{
	pin_lock(&lock);
	struct held *held = find(block);

	if (!held) {
		held = spare;
		spare = NULL;
		held->block = *block;
		pin_list_push(bucket_of(block->base), &held->link);
		pin_store(block->state, block->owner | PIN_HELD);
	}
	held->holds++;
	hold->held = held;
	hold->serial = ++last_serial;
	pin_queue_append(&holds, &hold->link);
	pin_store(&hold_count, pin_load(&hold_count) + 1);
	fit_buckets();
	pin_unlock(&lock);
	pin_meta_free(spare, sizeof(*spare));
}

static bool has_buckets(void)
{
	pin_lock(&lock);
	bool fits = fit_buckets();

	pin_unlock(&lock);
	return fits;
}

/* The records come first, as a hold that a driver has begun cannot be taken back. */
bool pin_hold_add(const struct pin_block *block, const struct pin_work *work,
		  struct pin_error *error)
{
	if (pin_load(&hold_count) >= pin_load(&backlog))
		pin_holds_collect(true, SIZE_MAX);
	struct hold *hold = pin_meta_alloc(sizeof(*hold));
	struct held *spare = pin_meta_alloc(sizeof(*spare));
	bool is_ready = hold && spare && (pin_load(&hold_count) > 0 || has_buckets());

	if (!is_ready) {
		pin_refuse_metadata(error);
	} else {
		hold->work = *work;
		is_ready = !work->target ||
			   pin_call_hold_begin(work->target, work->token, &hold->work.token, error);
	}
	if (is_ready) {
		enter_hold(hold, block, spare);
		return true;
	}
	pin_meta_free(hold, sizeof(*hold));
	pin_meta_free(spare, sizeof(*spare));
	return false;
}

bool pin_holds_keep(const struct pin_block *block)
{
	pin_lock(&lock);
	struct held *held = find(block);

	if (held) {
		held->is_freed = true;
		pin_store(block->state, PIN_HELD);
		pin_store(&freed_bytes, pin_load(&freed_bytes) + block->size);
	}
	pin_unlock(&lock);
	return held != NULL;
}

/* With the lock held.  A freed block with no hold left moves to `ended`; returns its size. */
static size_t end_hold(struct hold *hold, struct pin_list *ended)
{
	struct held *held = hold->held;

	pin_queue_remove(&holds, &hold->link);
	pin_store(&hold_count, pin_load(&hold_count) - 1);
	pin_meta_free(hold, sizeof(*hold));
	if (--held->holds > 0)
		return 0;
	pin_list_remove(&held->link);
	if (held->is_freed) {
		pin_store(&freed_bytes, pin_load(&freed_bytes) - held->block.size);
		pin_list_push(ended, &held->link);
		return held->block.size;
	}
	/* Release, paired with pin_state_read(): whoever frees it knows that the work is over. */
	atomic_store_explicit(held->block.state, held->block.owner, memory_order_release);
	pin_meta_free(held, sizeof(*held));
	return 0;
}

static void recycle(struct pin_list *ended)
{
	while (ended->first) {
		struct held *held = pin_list_entry(ended->first, struct held, link);

		pin_list_remove(&held->link);
		pin_block_recycle(&held->block);
		pin_meta_free(held, sizeof(*held));
	}
}

static int poll_work(const struct pin_work *work, struct pin_error *error)
{
	static atomic_bool has_warned;

	if (!work->target)
		return work->is_done(work->arg) ? 0 : EAGAIN;
	struct pin_error failure;
	int code = pin_call_hold_poll(work->target, work->token, &failure);

	if (code == 0)
		pin_target_put(work->target, PIN_USE_HOLD);
	if (code == 0 || code == EAGAIN)
		return code;
	if (code != ESHUTDOWN && !atomic_exchange(&has_warned, true))
		pin_warn("%s; the block stays out of use", failure.text);
	*error = failure;
	return EIO;
}

/* Polls the holds up to a serial, the oldest first, until `enough` bytes have come back.  Gives
 * EAGAIN if any is pending, or else EIO if one failed. */
static int poll_holds(uint64_t last, bool may_call_drivers, size_t enough, struct pin_error *error)
{
	struct pin_list ended = { 0 };
	size_t returned = 0;
	int outcome = 0;

	is_polling = true;
	wanted = enough;
	pin_lock(&lock);
	last = pin_min(last, last_serial);
	for (struct pin_link *link = holds.list.first; link && returned < wanted;) {
		struct hold *hold = pin_list_entry(link, struct hold, link);
		int code = EAGAIN;

		if (hold->serial > last)
			break;
		if (!hold->is_polled && (may_call_drivers || !hold->work.target)) {
			hold->is_polled = true;
			pin_unlock(&lock);
			code = poll_work(&hold->work, error);
			pin_lock(&lock);
			hold->is_polled = false;
		}
		link = link->next;
		if (code == 0)
			returned += end_hold(hold, &ended);
		else if (outcome != EAGAIN)
			outcome = code;
	}
	if (returned < wanted)
		pin_store(&backlog, pin_max(2 * pin_load(&hold_count), LEAST_BACKLOG));
	pin_unlock(&lock);
	is_polling = false;
	recycle(&ended);
	return outcome;
}

void pin_holds_collect(bool may_call_drivers, size_t enough)
{
	struct pin_error ignored;

	/* A callback that allocates cannot collect, so its caller does not stop early. */
	if (is_polling)
		wanted = SIZE_MAX;
	else if (pin_load(&hold_count) > 0)
		poll_holds(UINT64_MAX, may_call_drivers, enough, &ignored);
}

bool pin_holds_wait(struct pin_error *error)
{
	uint64_t pause = 10 * PIN_MICROSECOND;
	int outcome;

	if (is_polling)
		return pin_fail(error, EDEADLK, "pin_wait_holds was called from a hold's callback");
	pin_lock(&lock);
	uint64_t last = last_serial;

	pin_unlock(&lock);
	while ((outcome = poll_holds(last, true, SIZE_MAX, error)) == EAGAIN) {
		pin_sleep(pause);
		pause = pin_min(2 * pause, LONGEST_PAUSE);
	}
	error->code = outcome;
	return outcome == 0;
}

size_t pin_holds_on(const struct pin_block *block)
{
	pin_lock(&lock);
	const struct held *held = find(block);
	size_t count = held ? held->holds : 0;

	pin_unlock(&lock);
	return count;
}

size_t pin_held_bytes(void)
{
	return pin_load(&freed_bytes);
}

void pin_holds_end_inherited(void)
{
	struct pin_list ended = { 0 };

	pin_lock(&lock);
	while (holds.list.first)
		end_hold(pin_list_entry(holds.list.first, struct hold, link), &ended);
	pin_unlock(&lock);
	recycle(&ended);
}

void pin_holds_fork(enum pin_fork_phase phase)
{
	pin_lock_over_fork(&lock, phase);
}
