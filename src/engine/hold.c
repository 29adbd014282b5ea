/* hold.c - record holds, poll them, and recycle blocks when their last one ends.
 *
 * A block's state has PIN_HELD exactly while it has a hold here, which is all that the fast path
 * sees of this.  A hold that is being polled stays listed, so the poller can go on from it.
 *
 * Work mostly ends in order, so a poll stops at the first hold that is pending.  It goes past those
 * only when earlier calls have saved up the credit to ask them all, which keeps the polls in
 * proportion to the calls.  Holds that have been overtaken, as a graph's are, wait for such sweeps,
 * and other polls begin behind them. */
#include "engine/hold.h"

#include "base/diag.h"
#include "base/meta.h"
#include "engine/idle.h"
#include "target/call.h"

enum { LEAST_BACKLOG = 256, CREDIT_PER_CALL = 8 };

struct hold {
	struct pin_link link;
	struct pin_span span; /* the block's first byte; its serial is the hold's */
	struct pin_work work;
	struct pin_block block;
	bool is_polled PIN_GUARDED_BY(pin_holds_lock);
};

struct pin_lock pin_holds_lock = { .rank = PIN_RANK_HOLDS };

static struct pin_queue holds PIN_GUARDED_BY(pin_holds_lock);

/* The first hold that has not been overtaken, or NULL. */
static struct pin_link *in_order PIN_GUARDED_BY(pin_holds_lock);
static struct pin_ranges by_block PIN_GUARDED_BY(pin_holds_lock);
static size_t credit PIN_GUARDED_BY(pin_holds_lock);

/* Written under the lock. */
static _Atomic size_t hold_count;
static _Atomic size_t freed_bytes;
static _Atomic size_t backlog = LEAST_BACKLOG; /* the count at which a new hold sweeps */

static PIN_TLS bool is_polling;
static PIN_TLS size_t wanted; /* the bytes at which this thread's poll may stop */

/* The record comes first, as a hold that a driver has begun cannot be taken back. */
bool pin_hold_add(const struct pin_block *block, const struct pin_work *work,
		  struct pin_error *error)
{
	if (pin_load(&hold_count) >= pin_load(&backlog))
		pin_holds_collect(true, PIN_EVERY_HOLD);
	struct hold *hold = pin_meta_alloc(sizeof(*hold));

	if (!hold)
		return pin_refuse_metadata(error);
	hold->work = *work;
	hold->block = *block;
	if (work->target &&
	    !pin_call_hold_begin(work->target, work->token, &hold->work.token, error)) {
		pin_meta_free(hold, sizeof(*hold));
		return false;
	}
	PIN_GUARD(&pin_holds_lock);
	pin_store(block->state, block->owner | PIN_HELD);
	pin_ranges_add(&by_block, &hold->span, block->base, 1);
	if (!work->target && !work->is_done)
		return true;
	pin_queue_append(&holds, &hold->link);
	in_order = in_order ?: &hold->link;
	pin_add(&hold_count, 1);
	credit += CREDIT_PER_CALL;
	return true;
}

bool pin_holds_keep(const struct pin_block *block)
{
	PIN_GUARD(&pin_holds_lock);
	bool is_held = pin_load(block->state) & PIN_HELD;

	pin_assert(pin_state_owner(pin_load(block->state)) == block->owner);
	if (is_held) {
		pin_store(block->state, PIN_HELD);
		pin_add(&freed_bytes, block->size);
	}
	return is_held;
}

/* The last hold of a freed block moves to `ended`; returns its size. */
static size_t end_hold(struct hold *hold, struct pin_list *ended) PIN_REQUIRES(pin_holds_lock)
{
	const struct pin_block *block = &hold->block;

	pin_assert(pin_load(block->state) & PIN_HELD && pin_load(&hold_count) > 0);
	if (in_order == &hold->link)
		in_order = in_order->next;
	pin_queue_remove(&holds, &hold->link);
	pin_ranges_remove(&by_block, &hold->span);
	pin_sub(&hold_count, 1);
	bool is_last = !pin_ranges_next(&by_block, block->base, 1, NULL);

	if (is_last && pin_load(block->state) == PIN_HELD) {
		pin_assert(pin_load(&freed_bytes) >= block->size);
		pin_sub(&freed_bytes, block->size);
		pin_list_push(ended, &hold->link);
		return block->size;
	}
	/* Release, paired with pin_state_read(): whoever frees it knows that the work is over. */
	if (is_last)
		atomic_store_explicit(block->state, block->owner, memory_order_release);
	pin_meta_free(hold, sizeof(*hold));
	return 0;
}

static void recycle(struct pin_list *ended)
{
	pin_list_for_each(struct hold, hold, ended, link) {
		pin_block_recycle(&hold->block);
		pin_meta_free(hold, sizeof(*hold));
	}
}

static int poll_work(const struct pin_work *work, struct pin_error *error)
{
	static atomic_bool has_warned;

	pin_assert_no_lock();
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

static bool is_in_order(const struct hold *hold) PIN_REQUIRES(pin_holds_lock)
{
	return in_order &&
	       pin_list_entry(in_order, struct hold, link)->span.serial <= hold->span.serial;
}

/* Polls the holds up to a serial, the oldest first, until `enough` bytes have come back.  Gives
 * EAGAIN if any is pending, or else EIO if one failed. */
static int poll_holds(uint64_t last, bool may_call_drivers, size_t enough, struct pin_error *error)
{
	struct pin_list ended = { 0 };
	size_t returned = 0;
	int outcome = 0;
	PIN_UNCANCELLABLE;

	pin_assert(!is_polling);
	is_polling = true;
	wanted = enough;
	pin_lock(&pin_holds_lock);
	credit += CREDIT_PER_CALL;
	bool sweeps = enough == PIN_EVERY_HOLD || credit >= pin_load(&hold_count);
	bool passes_failed = last != UINT64_MAX; /* a waiter must see all others out */

	last = pin_min(last, by_block.last_serial);
	for (struct pin_link *link = sweeps || passes_failed ? holds.list.first : in_order;
	     link && returned < wanted;) {
		struct hold *hold = pin_list_entry(link, struct hold, link);
		int code = EAGAIN;

		if (hold->span.serial > last ||
		    (!sweeps && (passes_failed ? outcome == EAGAIN : outcome != 0)))
			break;
		if (!hold->is_polled && (may_call_drivers || !hold->work.target)) {
			hold->is_polled = true;
			pin_unlock(&pin_holds_lock);
			code = poll_work(&hold->work, error);
			pin_lock(&pin_holds_lock);
			hold->is_polled = false;
		}
		link = link->next;
		if (code == 0 && may_call_drivers && is_in_order(hold))
			in_order = &hold->link;
		if (code == 0)
			returned += end_hold(hold, &ended);
		else if (outcome != EAGAIN)
			outcome = code;
		if (code != 0) { /* going past it is paid for once, so take all there is */
			credit -= credit > 0;
			wanted = SIZE_MAX;
		}
	}
	if (sweeps && returned < wanted)
		pin_store(&backlog, pin_max(2 * pin_load(&hold_count), LEAST_BACKLOG));
	pin_unlock(&pin_holds_lock);
	is_polling = false;
	recycle(&ended);
	pin_idle_review_if_needed();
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
	_Atomic uint32_t never_woken = 0;
	uint64_t pause = 0;
	int outcome;

	if (is_polling)
		return pin_fail(error, EDEADLK, "pin_wait_holds was called from a hold's callback");
	pin_lock(&pin_holds_lock);
	uint64_t last = by_block.last_serial;

	pin_unlock(&pin_holds_lock);
	while ((outcome = poll_holds(last, true, PIN_ENDED_HOLDS, error)) == EAGAIN) {
		pause = pin_next_pause(pause, PIN_PAUSE_FOR_HOLD);
		pin_wait_while(&never_woken, 0, pin_now() + pause);
	}
	error->code = outcome;
	return outcome == 0;
}

size_t pin_holds_on(const struct pin_block *block)
{
	size_t count = 0;

	PIN_GUARD(&pin_holds_lock);
	pin_for_each_overlap(struct hold, hold, &by_block, block->base, 1)
		count++;
	return count;
}

size_t pin_held_bytes(void)
{
	return pin_load(&freed_bytes);
}

void pin_holds_end_inherited(void)
{
	struct pin_list ended = { 0 };

	pin_lock(&pin_holds_lock);
	while (holds.list.first)
		end_hold(pin_list_entry(holds.list.first, struct hold, link), &ended);
	pin_unlock(&pin_holds_lock);
	recycle(&ended);
}
