/* hold.c - record holds, poll them, and recycle blocks when their last one ends.
 *
 * A block's state has PIN_HELD exactly while it has a hold here, which is all that the fast path
 * sees of this.  A hold that is being polled stays listed, so the poller can go on from it.
 *
 * Work mostly ends in order, so a poll stops at the first hold that is pending.  Each call earns
 * its queue a credit of eight questions.  When the credit is enough to ask every hold in the queue,
 * a poll makes a full pass. So the questions stay in proportion to the calls.  A hold is overtaken
 * when a later one has ended first, as happens to a graph's.  Only full passes ask it, and other
 * polls begin behind it.
 *
 * The longer the queue, the rarer its full passes.  So blocks of each size have a queue of their
 * own, and what waits behind pending holds stays a small part of the bytes that those keep.  A
 * block with many holds is kept only once, so its nth hold counts for an nth of its size. */
#include "engine/hold.h"

#include "base/diag.h"
#include "base/meta.h"
#include "base/text.h"
#include "engine/idle.h"
#include "target/call.h"

enum { LEAST_BACKLOG = 256, CREDIT_PER_CALL = 8, QUEUES = 32 };

struct hold {
	struct pin_link link;
	struct pin_span span; /* the block's first byte, or the address */
	uint64_t serial;
	struct pin_work work;
	struct pin_block block;      /* all zeroes for a hold on an address */
	pin_state_word others_state; /* stands in for that of another heap's block */
	size_t ordinal;              /* 1, or one more than that of the block's hold before it */
	bool ends_alone PIN_GUARDED_BY(pin_holds_lock); /* with no help from the program */
	bool is_polled PIN_GUARDED_BY(pin_holds_lock);
};

struct pin_lock pin_holds_lock = { .rank = PIN_RANK_HOLDS };

static struct queue {
	struct pin_queue holds PIN_GUARDED_BY(pin_holds_lock);

	/* The first hold that has not been overtaken, or NULL. */
	struct pin_link *in_order PIN_GUARDED_BY(pin_holds_lock);
	size_t count PIN_GUARDED_BY(pin_holds_lock);
	size_t credit PIN_GUARDED_BY(pin_holds_lock);
} queues[QUEUES];

static struct pin_ranges by_block PIN_GUARDED_BY(pin_holds_lock);
static struct pin_ranges by_address PIN_GUARDED_BY(pin_holds_lock);
static uint64_t last_serial PIN_GUARDED_BY(pin_holds_lock);

/* Written under the lock. */
static _Atomic size_t hold_count;
static _Atomic size_t freed_bytes;
static _Atomic size_t backlog = LEAST_BACKLOG; /* the count at which a new hold polls all */

/* Freed blocks whose last hold has ended, under the lock; and those of them that are back in their
 * pools, which happens outside it. */
static _Atomic uint32_t ended_blocks;
static _Atomic uint32_t recycled_blocks;

static PIN_TLS bool is_polling;
static PIN_TLS size_t wanted; /* the bytes at which this thread's poll may stop */

/* The sizes in a queue are less than four times apart. */
static struct queue *queue_of(const struct hold *hold)
{
	return &queues[pin_log2(hold->block.size / hold->ordinal | 1) / 2];
}

static bool is_others(const struct hold *hold)
{
	return hold->block.state == &hold->others_state;
}

/* The record comes first, as a hold that a driver has begun cannot be taken back. */
static struct hold *begin_hold(const struct pin_work *work, uint32_t *flags,
			       struct pin_error *error)
{
	if (pin_load(&hold_count) >= pin_load(&backlog))
		pin_holds_collect(true, PIN_EVERY_HOLD);
	struct hold *hold = pin_meta_alloc(sizeof(*hold));

	if (!hold) {
		pin_refuse_metadata(error);
		return NULL;
	}
	hold->work = *work;
	hold->ordinal = 1;
	if (work->target &&
	    !pin_call_hold_begin(work->target, work->token, &hold->work.token, error)) {
		pin_meta_free(hold, sizeof(*hold));
		return NULL;
	}
	*flags = work->target ? pin_call_hold_flags(work->target, hold->work.token) : 0;
	return hold;
}

static void enqueue(struct hold *hold) PIN_REQUIRES(pin_holds_lock)
{
	struct queue *queue = queue_of(hold);

	hold->serial = ++last_serial;
	pin_queue_append(&queue->holds, &hold->link);
	queue->in_order = queue->in_order ?: &hold->link;
	queue->count++;
	queue->credit += CREDIT_PER_CALL;
	pin_add(&hold_count, 1);
}

bool pin_hold_add(const struct pin_block *block, const struct pin_work *work,
		  struct pin_error *error)
{
	uint32_t flags;
	struct hold *hold = begin_hold(work, &flags, error);

	if (!hold)
		return false;
	hold->block = *block;
	hold->block.state = block->state ?: &hold->others_state;
	PIN_GUARD(&pin_holds_lock);
	const struct hold *before =
		pin_list_entry(pin_ranges_next(&by_block, block->base, 1, NULL), struct hold, span);

	hold->ends_alone = flags & PIN_HOLD_ENDS_ALONE;
	hold->ordinal += before ? before->ordinal : 0;
	pin_store(hold->block.state, block->owner | PIN_HELD);
	pin_ranges_add(&by_block, &hold->span, block->base, 1);
	if (work->target || work->is_done)
		enqueue(hold);
	return true;
}

/* The thread that unpins may be the one that has the graph, and would wait for itself.  So a
 * graph's hold is filed where no range is. */
bool pin_hold_add_address(const void *address, const struct pin_work *work, struct pin_error *error)
{
	uint32_t flags;
	struct hold *hold = begin_hold(work, &flags, error);

	if (!hold)
		return false;
	PIN_GUARD(&pin_holds_lock);
	pin_ranges_add(&by_address, &hold->span, flags & PIN_HOLD_FOLLOWS_GRAPH ? NULL : address,
		       1);
	enqueue(hold);
	return true;
}

/* That heap's requests do not look for ended holds, so its frees do.  With no owner, the block's
 * state is that of one which has been freed. */
bool pin_hold_add_others(void *block, const struct pin_work *work, struct pin_error *error)
{
	size_t size = pin_client()->size_of_foreign(block);

	pin_holds_collect(true, PIN_ENDED_HOLDS);
	return pin_hold_add(&(struct pin_block){ .base = block, .size = size }, work, error);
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
	struct queue *queue = queue_of(hold);

	pin_assert(queue->count > 0);
	if (queue->in_order == &hold->link)
		queue->in_order = hold->link.next;
	pin_queue_remove(&queue->holds, &hold->link);
	queue->count--;
	pin_sub(&hold_count, 1);
	if (!block->state) {
		pin_ranges_remove(&by_address, &hold->span);
		pin_meta_free(hold, sizeof(*hold));
		return 0;
	}
	pin_assert(pin_load(block->state) & PIN_HELD);
	pin_ranges_remove(&by_block, &hold->span);
	bool is_last = !pin_ranges_next(&by_block, block->base, 1, NULL);

	if (is_last && pin_load(block->state) == PIN_HELD) {
		size_t ours = is_others(hold) ? 0 : block->size;

		pin_assert(pin_load(&freed_bytes) >= ours);
		pin_sub(&freed_bytes, ours);
		pin_list_push(ended, &hold->link);
		pin_add(&ended_blocks, 1);
		return ours;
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
		if (is_others(hold))
			pin_client()->free_foreign(hold->block.base);
		else
			pin_block_recycle(&hold->block);
		pin_meta_free(hold, sizeof(*hold));
		atomic_fetch_add(&recycled_blocks, 1);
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
	const struct hold *first = pin_list_entry(queue_of(hold)->in_order, struct hold, link);

	return first && first->serial <= hold->serial;
}

struct poll {
	uint64_t last; /* the serial of the newest hold to ask */
	bool may_call_drivers;
	bool asks_every_hold;
	bool passes_failed; /* a waiter must see all others out */
	struct pin_error *error;

	struct pin_list ended;
	size_t returned;
	int outcome; /* EAGAIN if any hold is pending, or else EIO if one failed */
};

/* Drops the lock over the question, as no callback or driver may run under it. */
static int ask(struct hold *hold, const struct poll *poll) PIN_REQUIRES(pin_holds_lock)
{
	if (hold->is_polled || (hold->work.target && !poll->may_call_drivers))
		return EAGAIN;
	hold->is_polled = true;
	pin_unlock(&pin_holds_lock);
	int code = poll_work(&hold->work, poll->error);

	pin_lock(&pin_holds_lock);
	hold->is_polled = false;
	hold->ends_alone &= code != EIO;
	return code;
}

static void poll_queue(struct queue *queue, struct poll *poll) PIN_REQUIRES(pin_holds_lock)
{
	queue->credit += CREDIT_PER_CALL;
	bool is_full_pass = poll->asks_every_hold || queue->credit >= queue->count;
	struct pin_link *link =
		is_full_pass || poll->passes_failed ? queue->holds.list.first : queue->in_order;

	while (link && poll->returned < wanted) {
		struct hold *hold = pin_list_entry(link, struct hold, link);

		if (hold->serial > poll->last)
			return;
		int code = ask(hold, poll);

		link = link->next;
		if (code == 0) {
			if (poll->may_call_drivers && is_in_order(hold))
				queue->in_order = &hold->link;
			poll->returned += end_hold(hold, &poll->ended);
			continue;
		}
		poll->outcome = poll->outcome == EAGAIN ? EAGAIN : code;
		queue->credit -= queue->credit > 0;
		if (!is_full_pass && (code == EAGAIN || !poll->passes_failed))
			return;
		/* The next poll may not be a full pass, and would then stop at this hold.  So this
		 * one collects all that has ended behind it. */
		wanted = SIZE_MAX;
	}
}

/* Polls the holds up to a serial, large blocks first, until `enough` bytes have come back. */
static int poll_holds(uint64_t last, bool may_call_drivers, size_t enough, struct pin_error *error)
{
	struct poll poll = { .may_call_drivers = may_call_drivers,
			     .asks_every_hold = enough == PIN_EVERY_HOLD,
			     .passes_failed = last != UINT64_MAX,
			     .error = error };
	PIN_UNCANCELLABLE;

	pin_assert(!is_polling);
	is_polling = true;
	wanted = enough;
	pin_lock(&pin_holds_lock);
	poll.last = pin_min(last, last_serial);
	for (int i = QUEUES - 1; i >= 0 && poll.returned < wanted; i--)
		if (queues[i].count > 0)
			poll_queue(&queues[i], &poll);
	if (poll.asks_every_hold)
		pin_store(&backlog, pin_max(2 * pin_load(&hold_count), LEAST_BACKLOG));
	pin_unlock(&pin_holds_lock);
	is_polling = false;
	recycle(&poll.ended);
	pin_idle_review_if_needed();
	return poll.outcome;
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

static void pause_after(uint64_t *pause)
{
	_Atomic uint32_t never_woken = 0;

	*pause = pin_next_pause(*pause, PIN_PAUSE_FOR_HOLD);
	pin_wait_while(&never_woken, 0, pin_now() + *pause);
}

/* Other threads may add holds for ever, so a wait is only for those up to this one. */
static uint64_t newest_serial(void)
{
	PIN_GUARD(&pin_holds_lock);
	return last_serial;
}

bool pin_holds_wait(struct pin_error *error)
{
	uint64_t pause = 0;
	int outcome;

	if (is_polling)
		return pin_fail(error, EDEADLK, "pin_wait_holds was called from a hold's callback");
	uint64_t last = newest_serial();

	while ((outcome = poll_holds(last, true, PIN_ENDED_HOLDS, error)) == EAGAIN)
		pause_after(&pause);
	error->code = outcome;
	return outcome == 0;
}

static struct hold *find_in_range(const void *start, size_t size, uint64_t last)
	PIN_REQUIRES(pin_holds_lock)
{
	pin_for_each_overlap(struct hold, hold, &by_address, start, size)
		if (hold->serial <= last)
			return hold;
	return NULL;
}

/* Returns 0 once the range has no hold up to that serial, or else the answer about the first that
 * has not ended. */
static int poll_range(const void *start, size_t size, uint64_t last, struct pin_error *error)
{
	struct poll poll = { .may_call_drivers = true, .error = error };
	PIN_UNCANCELLABLE;

	PIN_GUARD(&pin_holds_lock);
	for (struct hold *hold; (hold = find_in_range(start, size, last));) {
		if (is_polling) {
			pin_fail(error, EDEADLK, "it has holds, and this is a hold's callback");
			return EDEADLK;
		}
		is_polling = true;
		int code = ask(hold, &poll);

		is_polling = false;
		if (code != 0)
			return code;
		end_hold(hold, &poll.ended);
	}
	return 0;
}

bool pin_holds_wait_in(const void *start, size_t size, struct pin_error *error)
{
	uint64_t last = newest_serial();
	uint64_t pause = 0;
	int outcome = 0;

	while (size > 0 && (outcome = poll_range(start, size, last, error)) == EAGAIN)
		pause_after(&pause);
	error->code = outcome;
	return outcome == 0;
}

/* Counts the holds on freed blocks, up to a serial and until there are `most`. */
static size_t count_on_freed(bool ends_alone, uint64_t last, size_t most)
	PIN_REQUIRES(pin_holds_lock)
{
	size_t count = 0;

	for (const struct queue *queue = queues; queue < queues + QUEUES; queue++)
		pin_list_for_each(struct hold, hold, &queue->holds.list, link) {
			count += hold->ends_alone == ends_alone && hold->serial <= last &&
				 hold->block.state && !is_others(hold) &&
				 pin_load(hold->block.state) == PIN_HELD;
			if (count == most)
				return count;
		}
	return count;
}

struct room_wait {
	size_t size;
	uint64_t deadline;
	uint64_t last; /* the serial of the newest hold when the wait began */
};

/* Other threads may add holds for ever.  Those newer than the wait count only if the held blocks
 * could make room for the request, so that one which can never fit fails soon. */
static bool is_room_coming(struct room_wait *wait)
{
	PIN_GUARD(&pin_holds_lock);
	wait->last = wait->last ?: last_serial;
	uint64_t last = pin_load(&freed_bytes) >= wait->size ? UINT64_MAX : wait->last;

	return count_on_freed(true, last, 1) > 0 ||
	       pin_load(&ended_blocks) != atomic_load(&recycled_blocks);
}

/* Returns true when a freed block has come back. */
static bool await_room(struct room_wait *wait)
{
	uint32_t before = atomic_load(&recycled_blocks);
	uint64_t pause = 0;

	while (!is_polling && is_room_coming(wait) && pin_now() < wait->deadline) {
		pause_after(&pause);
		pin_holds_collect(true, PIN_ENDED_HOLDS);
		if (atomic_load(&recycled_blocks) != before)
			return true;
	}
	return false;
}

static void explain(struct pin_error *error)
{
	struct pin_error cause = *error;

	pin_lock(&pin_holds_lock);
	size_t bytes = pin_load(&freed_bytes);
	size_t running = count_on_freed(true, UINT64_MAX, SIZE_MAX);
	size_t others = count_on_freed(false, UINT64_MAX, SIZE_MAX);

	pin_unlock(&pin_holds_lock);
	if (bytes > 0)
		pin_fail_for(
			error, cause.code, cause.cause,
			"%s; holds keep %s of freed blocks: %zu on unfinished device work, and "
			"%zu on graphs, callbacks or other work that only the program can end",
			cause.text, PIN_SIZE(bytes), running, others);
}

/* One more try follows the end of the wait, as another thread may have ended the last hold. */
bool pin_holds_retry(pin_attempt *attempt, void *request, size_t size, bool may_wait,
		     struct pin_error *error)
{
	struct room_wait wait = { .size = size, .deadline = pin_now() + PIN_WAIT_FOR_HOLDS };

	for (bool may_go_on = may_wait && !pin_is_inside_plugin(); may_go_on;) {
		may_go_on = await_room(&wait);
		if (attempt(request, error))
			return true;
	}
	explain(error);
	return false;
}

static size_t count_in(const struct pin_ranges *index, const void *start, size_t size)
	PIN_REQUIRES(pin_holds_lock)
{
	size_t count = 0;

	pin_for_each_overlap(struct hold, hold, index, start, size)
		count++;
	return count;
}

size_t pin_holds_on(const struct pin_block *block)
{
	PIN_GUARD(&pin_holds_lock);
	return count_in(&by_block, block->base, 1);
}

size_t pin_holds_in(const void *start, size_t size)
{
	PIN_GUARD(&pin_holds_lock);
	return count_in(&by_address, start, size);
}

size_t pin_held_bytes(void)
{
	return pin_load(&freed_bytes);
}

void pin_holds_end_inherited(void)
{
	struct pin_list ended = { 0 };

	pin_lock(&pin_holds_lock);
	/* A thread that was recycling blocks has not survived the fork. */
	pin_store(&ended_blocks, atomic_load(&recycled_blocks));
	for (struct queue *queue = queues; queue < queues + QUEUES; queue++)
		while (queue->count > 0)
			end_hold(pin_list_entry(queue->holds.list.first, struct hold, link),
				 &ended);
	pin_unlock(&pin_holds_lock);
	recycle(&ended);
}
