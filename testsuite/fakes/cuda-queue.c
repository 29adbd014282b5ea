/* cuda-queue.c - the fake device: one queue of work, and the threads that run it.
 *
 * Work stays queued until somebody asks about it or about later work.  That is
 * as late as a real device may be, and makes a missing wait fail every time. */
#include "cuda-fake.h"

#include <stdlib.h>
#include <string.h>

static struct work *queue;
static struct work *running_callback;
static uint64_t last_ticket;
static uint64_t demanded_ticket;
static bool has_thread;
static bool has_callback_thread;

static __thread bool in_callback;

bool is_in_callback(void)
{
	return in_callback;
}

/* The legacy stream and the blocking streams of its context wait for each other. */
static bool are_ordered(CUstream one, CUstream other)
{
	return one == other ||
	       (one->context == other->context && one->is_blocking && other->is_blocking &&
		(one->alias == CU_STREAM_LEGACY || other->alias == CU_STREAM_LEGACY));
}

static bool can_run(const struct work *work)
{
	for (const struct work *earlier = queue; earlier != work; earlier = earlier->next)
		if (are_ordered(earlier->stream, work->stream))
			return false;
	return !work->stream->is_paused;
}

static void discard(struct work *work)
{
	struct work **link = &queue;

	while (*link != work)
		link = &(*link)->next;
	*link = work->next;
	if (work->owns_source)
		free((void *)work->source);
	free(work);
	fake_wake();
}

static void call_back(struct work *work)
{
	running_callback = work;
	fake_unlock();
	in_callback = true;
	work->callback(work->arg);
	in_callback = false;
	fake_lock();
	running_callback = NULL;
}

/* The device reads and writes the pages that it has kept, which the program may have left. */
static void transfer(const struct work *work)
{
	memmove(work->destination, work->source, work->size);
	fake_read_kept_pages(work->source, work->size, work->destination);
	fake_read_kept_pages(work->destination, work->size, work->destination);
}

static void run(struct work *work)
{
	if (work->source)
		transfer(work);
	else if (work->size)
		memset(work->destination, 0, work->size);
	if (work->is_internal)
		work->callback(work->arg);
	else if (work->callback)
		call_back(work);
	discard(work);
}

static bool is_programs_callback(const struct work *work)
{
	return work->callback && !work->is_internal;
}

/* Callbacks have a thread of their own, so one that blocks stalls only its stream. */
static __attribute__((noreturn)) void run_queue(bool runs_callbacks)
{
	fake_lock();
	for (;;) {
		struct work *work = queue;

		while (work && (is_programs_callback(work) != runs_callbacks || !can_run(work)))
			work = work->next;
		if (work && work->ticket <= demanded_ticket)
			run(work);
		else
			fake_wait();
	}
}

static void *run_device(void *unused)
{
	(void)unused;
	run_queue(false);
}

static void *run_callbacks(void *unused)
{
	(void)unused;
	run_queue(true);
}

static void demand(uint64_t ticket)
{
	if (!has_thread)
		fake_start_thread(run_device);
	has_thread = true;
	if (ticket > demanded_ticket) {
		demanded_ticket = ticket;
		fake_wake();
	}
}

uint64_t queue_work(CUstream stream, struct work work)
{
	struct work *queued = fake_new(sizeof(*queued));
	struct work **link = &queue;

	*queued = work;
	queued->stream = stream;
	queued->ticket = ++last_ticket;
	while (*link)
		link = &(*link)->next;
	*link = queued;
	if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE) {
		capture_work(stream->graph, &work);
		discard(queued);
	} else if (is_programs_callback(&work)) {
		if (!has_callback_thread)
			fake_start_thread(run_callbacks);
		has_callback_thread = true;
		demand(queued->ticket);
	} else if (!work.size && can_run(queued)) {
		run(queued);
	}
	return last_ticket;
}

uint64_t queue_last_ticket_of(CUcontext context, uint64_t at_most)
{
	uint64_t ticket = 0;

	for (const struct work *work = queue; work && work->ticket <= at_most; work = work->next)
		if (work->stream->context == context)
			ticket = work->ticket;
	return ticket;
}

uint64_t queue_last_ticket(CUstream stream, bool is_own_only)
{
	uint64_t ticket = 0;

	for (const struct work *work = queue; work; work = work->next)
		if (is_own_only ? work->stream == stream : are_ordered(work->stream, stream))
			ticket = work->ticket;
	return ticket;
}

CUresult queue_poll(uint64_t ticket)
{
	for (const struct work *work = queue; work && work->ticket <= ticket; work = work->next) {
		if (work->ticket == ticket) {
			demand(ticket);
			return CUDA_ERROR_NOT_READY;
		}
	}
	return CUDA_SUCCESS;
}

CUresult queue_wait(uint64_t ticket)
{
	while (queue_poll(ticket) != CUDA_SUCCESS)
		fake_wait();
	return admit(NEEDS_HEALTH);
}

static bool belongs_to(const struct work *work, CUcontext context)
{
	return !context || work->stream->context == context;
}

CUresult queue_drain(CUcontext context)
{
	uint64_t until = last_ticket;

	for (const struct work *work = queue; work && work->ticket <= until;) {
		if (belongs_to(work, context)) {
			queue_wait(work->ticket);
			work = queue;
		} else {
			work = work->next;
		}
	}
	return admit(NEEDS_HEALTH);
}

void queue_drop(CUcontext context)
{
	for (struct work *work = queue, *next; work; work = next) {
		next = work->next;
		if (belongs_to(work, context) && work != running_callback)
			discard(work);
	}
}

bool queue_uses(const struct fake_range *range)
{
	for (const struct work *work = queue; work; work = work->next)
		if (work->size &&
		    ((!work->owns_source && fake_range_contains(range, work->source, 1)) ||
		     fake_range_contains(range, work->destination, 1)))
			return true;
	return false;
}
