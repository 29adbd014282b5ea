/* scheduler.c - pass the processor from thread to thread, and notice when none can go on. */
#include "scheduler.h"

#include "races.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TIME_PER_POINT UINT64_C(100)
#define START_TIME (1000 * PIN_SECOND)

/* Far more than any run needs.  The helper wakes every second, so a deadlock can show as either. */
#define MOST_POINTS UINT64_C(50000000)
#define MOST_IDLE_TIME (100 * PIN_SECOND)

enum { PLACES = 1 << 16, STACK_SIZE = 512 * 1024 };

static struct thread {
	sem_t may_run;
	void *(*body)(void *);
	void *arg;
	uint32_t has_ended;

	/* While it sleeps. */
	uint32_t value;
	const uint32_t *word;
	uint64_t deadline;
} threads[MOST_THREADS];

static int thread_count = 1;
static int current;
static uint64_t random_state;
static uint64_t longest_run = 1; /* the mean of the points between switches, at a common place */
static uint64_t now = START_TIME;
static uint64_t idle_time;
static uint64_t points;
static uint64_t fingerprint;
static uint32_t visits[PLACES];

void print_place(const char *label, const void *place)
{
	struct link_map *program = NULL;
	char command[96];
	Dl_info unused;

	dladdr1(place, &unused, (void **)&program, RTLD_DL_LINKMAP);
	snprintf(command, sizeof(command), "addr2line -fips -e /proc/%d/exe %#" PRIxPTR " >&2",
		 getpid(), (uintptr_t)place - 1 - (program ? program->l_addr : 0));
	fprintf(stderr, "%s: ", label);
	if (system(command) != 0)
		fprintf(stderr, "%p\n", place);
}

void fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fprintf(stderr, " (thread %d, point %" PRIu64 ")\n", current, points);
	abort();
}

/* SplitMix64. */
uint64_t roll(uint64_t sides)
{
	uint64_t bits = random_state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return (bits ^ bits >> 31) % sides;
}

/* Short runs interleave two threads closely.  Long ones let a thread do much while another is
 * stopped half way through something. */
void scheduler_seed(uint64_t seed)
{
	random_state = seed;
	longest_run = UINT64_C(16) << roll(9);
}

static bool can_run(const struct thread *thread)
{
	return !thread->has_ended && (!thread->word || thread->deadline <= now);
}

/* Every thread sleeps, so whoever has changed a word has had its chance to wake the sleepers. */
static void skip_to_next_deadline(void)
{
	uint64_t next = PIN_FOREVER;

	for (int i = 0; i < thread_count; i++) {
		if (!threads[i].word)
			continue;
		if (*threads[i].word != threads[i].value)
			fail("lost wake-up: thread %d sleeps on a word that has changed", i);
		next = pin_min(next, threads[i].deadline);
	}
	if (next == PIN_FOREVER || (idle_time += next - now) > MOST_IDLE_TIME)
		fail("deadlock: every thread waits for another");
	now = next;
}

static int choose_thread(void)
{
	for (;; skip_to_next_deadline()) {
		int ready[MOST_THREADS];
		size_t count = 0;

		for (int i = 0; i < thread_count; i++)
			if (can_run(&threads[i]))
				ready[count++] = i;
		if (count > 0)
			return ready[roll(count)];
	}
}

static void await_processor(struct thread *self)
{
	while (sem_wait(&self->may_run) != 0)
		;
}

static void switch_threads(void)
{
	struct thread *self = &threads[current];
	PIN_KEEP_ERRNO;

	current = choose_thread();
	fingerprint = (fingerprint ^ (points * MOST_THREADS + (uint64_t)current)) * 0x100000001b3;
	if (self == &threads[current])
		return;
	sem_post(&threads[current].may_run);
	await_processor(self);
}

/* The rarer a place, the likelier a switch.  Otherwise nearly all would fall in the fast paths. */
void may_switch(const void *place)
{
	uint32_t *count = &visits[((uintptr_t)place - (uintptr_t)may_switch) % PLACES];

	now += TIME_PER_POINT;
	if (++points > MOST_POINTS)
		fail("livelock: the run does not end");
	if (thread_count > 1 && roll(pin_min(2 * (uint64_t)++ * count, longest_run)) == 0)
		switch_threads();
}

int current_thread(void)
{
	return current;
}

int threads_started(void)
{
	return thread_count;
}

bool sleep_while(const void *word, uint32_t value, uint64_t deadline)
{
	struct thread *self = &threads[current];

	if (*(const uint32_t *)word != value)
		return true;
	self->word = word;
	self->value = value;
	self->deadline = deadline;
	switch_threads();
	bool was_woken = !self->word;

	self->word = NULL;
	return was_woken;
}

void sleep_for(uint64_t nanoseconds)
{
	sleep_while(&(uint32_t){ 0 }, 0, now + nanoseconds);
}

void wake(const void *word, int most)
{
	int first = (int)roll((uint64_t)thread_count);

	for (int i = 0; i < thread_count && most > 0; i++) {
		struct thread *thread = &threads[(first + i) % thread_count];

		if (thread->word == word) {
			thread->word = NULL;
			most--;
		}
	}
}

/* The real thread never ends, so no later one gets its stack or its thread-local data. */
static void *run_thread(void *arg)
{
	struct thread *self = arg;

	await_processor(self);
	self->body(self->arg);
	races_release(&self->has_ended, false);
	self->has_ended = true;
	wake(&self->has_ended, INT_MAX);
	switch_threads();
	fail("a thread has run after its end");
}

int start_thread(void *(*body)(void *), void *arg)
{
	struct thread *thread = &threads[thread_count];
	pthread_attr_t attributes;
	pthread_t real;

	expect(thread_count < MOST_THREADS);
	if (thread_count == 1)
		sem_init(&threads[0].may_run, 0, 0);
	*thread = (struct thread){ .body = body, .arg = arg };
	sem_init(&thread->may_run, 0, 0);
	races_start_thread(thread_count);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	expect(pthread_create(&real, &attributes, run_thread, thread) == 0);
	pthread_attr_destroy(&attributes);
	return thread_count++;
}

void join_thread(int thread)
{
	sleep_while(&threads[thread].has_ended, false, PIN_FOREVER);
	races_acquire(&threads[thread].has_ended);
}

uint64_t simulated_now(void)
{
	return now;
}

void pass_time(uint64_t nanoseconds)
{
	now += nanoseconds;
}

uint64_t schedule_fingerprint(void)
{
	return fingerprint ^ points;
}
