/* toy-plugin.c - the callbacks and the table of the test plugin. */
#include "toy-plugin.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MISALIGNMENT = 24, DIRT = 0xa5, NAP_US = 200 };

/* A range's second cookie is an even serial number, plus this if the toy mapped the memory. */
enum { IS_MAPPED_HERE = 1 };

/* Relaxed, so that counting orders nothing between the host's threads. */
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(bool holds, const char *breach)
{
	if (holds)
		return;
	fprintf(stderr, "toy plugin: %s\n", breach);
	abort();
}

static uintptr_t page_start(uintptr_t address)
{
	return address - address % (size_t)getpagesize();
}

/* How many of these bytes the one range that pins the most of them pins.  Under the lock. */
static size_t most_pinned(const struct toy *toy, const void *address, size_t size)
{
	uintptr_t first = (uintptr_t)address;
	size_t most = 0;

	for (const struct pin_range *at = toy->table; at < toy->table + toy->table_size; at++) {
		uintptr_t from = (uintptr_t)at->base;
		uintptr_t to = from + at->length;

		if (toy->flags & (TOY_BORROWS | TOY_EXCLUDES)) {
			from = page_start(from);
			to = page_start(to - 1) + (size_t)getpagesize();
		}
		from = from > first ? from : first;
		to = to < first + size ? to : first + size;
		if (!(at->flags & (PIN_RANGE_LOST | PIN_RANGE_BORROWED)) && to > from + most)
			most = to - from;
	}
	return most;
}

/* Under the lock. */
static struct pin_range *entry_of(struct toy *toy, const struct pin_range *range)
{
	struct pin_range *at = toy->table;

	while (at < toy->table + toy->table_size &&
	       memcmp(at->cookie, range->cookie, sizeof(at->cookie)) != 0)
		at++;
	require(at < toy->table + toy->table_size && at->base == range->base &&
			at->length == range->length,
		"given back an unknown range, or a changed cookie");
	return at;
}

/* Gives 0 or EEXIST for a new registration, and marks it if it is borrowed.  Under the lock. */
static int meet_neighbours(const struct toy *toy, struct pin_range *range)
{
	if (toy->flags & TOY_OVERLAPS)
		return 0;
	if (!(toy->flags & (TOY_BORROWS | TOY_EXCLUDES))) {
		for (int i = 0; i < toy->table_size; i++)
			require(toy->table[i].base != range->base ||
					toy->table[i].flags & PIN_RANGE_LOST,
				"given a range twice");
		return 0;
	}
	size_t shared = most_pinned(toy, range->base, range->length);

	if (shared == 0)
		return 0;
	if (shared < range->length || toy->flags & TOY_EXCLUDES)
		return EEXIST;
	range->flags |= PIN_RANGE_BORROWED;
	return 0;
}

static int add_entry(struct toy *toy, struct pin_range *range, bool is_registration)
{
	pthread_mutex_lock(&lock);
	int error = is_registration ? meet_neighbours(toy, range) : 0;

	if (!error) {
		require(toy->table_size < TOY_MAX_RANGES, "too many ranges; see TOY_ONLY_COUNTS");
		range->cookie[1] += 2 * ++toy->serial;
		toy->table[toy->table_size++] = *range;
	}
	pthread_mutex_unlock(&lock);
	return error;
}

static int remember(struct toy *toy, struct pin_range *range, bool is_registration)
{
	int error = toy->flags & TOY_ONLY_COUNTS ? 0 : add_entry(toy, range, is_registration);

	if (error)
		return error;
	if (toy->device_offset)
		range->device_base = (char *)range->base + toy->device_offset;
	ADD(toy->ranges, 1);
	ADD(toy->bytes, range->length);
	ADD(toy->bytes_ever, range->length);
	return 0;
}

static void forget(struct toy *toy, const struct pin_range *range)
{
	if (!(toy->flags & TOY_ONLY_COUNTS)) {
		require(msync((void *)page_start((uintptr_t)range->base), 1, MS_ASYNC) == 0,
			"a range was unmapped while registered");
		pthread_mutex_lock(&lock);
		struct pin_range *entry = entry_of(toy, range);

		*entry = toy->table[--toy->table_size];
		pthread_mutex_unlock(&lock);
	}
	ADD(toy->bytes, -range->length);
	ADD(toy->ranges, -1);
}

/* Gives the error with which the test wants the callback to fail, or 0. */
static int enter(struct toy *toy, struct toy_call *call, const char *verb, struct pin_range *range)
{
	require(toy_is_started(toy) == (call != &toy->start),
		call == &toy->start ? "started twice" : "called while not started");
	ADD(call->inside, 1);
	int number = ADD(call->calls, 1) + 1;

	if (call->hook)
		call->hook();
	if (call->delay_us)
		usleep((useconds_t)call->delay_us);
	while (call->is_blocked)
		usleep(NAP_US);
	int error = call->error;

	if (error && number >= call->first && (!call->last || number <= call->last))
		return toy->host->fail(error, "the toy will not %s", verb);
	return call->decide ? call->decide(range) : 0;
}

static int leave(struct toy_call *call, const struct pin_range *range, int error)
{
	if (!error) {
		ADD(call->successes, 1);
		if (call->after_success)
			call->after_success(range);
	}
	ADD(call->inside, -1);
	return error;
}

static int start(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	struct toy *toy = user_data;

	toy->host = host;
	if (toy->device_count)
		offer->device_count = toy->device_count == TOY_NO_DEVICES ? 0 : toy->device_count;
	offer->flags = (offer->flags | toy->extra_offer) & ~toy->withheld_offer;
	return leave(&toy->start, NULL, enter(toy, &toy->start, "start", NULL));
}

static void stop(void *user_data)
{
	struct toy *toy = user_data;

	enter(toy, &toy->stop, "stop", NULL);
	require(toy->ranges == 0 && toy->bytes == 0, "stopped with ranges left");
	leave(&toy->stop, NULL, 0);
}

/* It writes even if it fails. */
static int describe_device(void *user_data, int ordinal, struct pin_plugin_device *device)
{
	struct toy *toy = user_data;

	snprintf(device->name, sizeof(device->name), "Toy %d", ordinal);
	if (toy->flags & TOY_HAS_NODE)
		device->node = toy->node;
	return leave(&toy->describe, NULL, enter(toy, &toy->describe, "describe", NULL));
}

static size_t misalignment(const struct toy *toy)
{
	return toy->flags & TOY_ALIGNS ? 0 : MISALIGNMENT;
}

static int map(struct toy *toy, struct pin_range *range)
{
	char *pages = mmap(NULL, range->length + misalignment(toy), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (pages == MAP_FAILED)
		return toy->host->fail(errno, "the toy has no memory");
	range->base = pages + misalignment(toy);
	range->cookie[1] = IS_MAPPED_HERE;
	if (!(toy->flags & TOY_ONLY_COUNTS))
		memset(range->base, DIRT, range->length);
	return 0;
}

static int allocate(void *user_data, struct pin_range *range)
{
	struct toy *toy = user_data;

	range->base = NULL;
	range->cookie[1] = 0;
	int error = enter(toy, &toy->allocate, "allocate", range);

	if (!error && !range->base)
		error = map(toy, range);
	range->cookie[0] = (uintptr_t)range->base + toy->handle_offset;
	return leave(&toy->allocate, range, error ?: remember(toy, range, false));
}

static int release(void *user_data, struct pin_range *range)
{
	struct toy *toy = user_data;
	int error = enter(toy, &toy->release, "release", range);

	if (!error)
		forget(toy, range);
	if (!error && range->cookie[1] & IS_MAPPED_HERE)
		munmap((char *)range->base - misalignment(toy), range->length + misalignment(toy));
	return leave(&toy->release, range, error);
}

__attribute__((no_sanitize_address)) static void fault_in(const struct pin_range *range)
{
	volatile char *bytes = range->base;

	for (size_t at = 0; at < range->length; at += (size_t)getpagesize())
		bytes[at] = bytes[at];
}

/* It stores the handle even if it fails. */
static int register_range(void *user_data, struct pin_range *range)
{
	struct toy *toy = user_data;

	range->cookie[0] = (uintptr_t)range->base + toy->handle_offset;
	range->cookie[1] = 0;
	int error = enter(toy, &toy->register_range, "register", range);

	if (!error && toy->flags & TOY_FAULTS_IN && !(range->flags & PIN_RANGE_READ_ONLY))
		fault_in(range);
	return leave(&toy->register_range, range, error ?: remember(toy, range, true));
}

static int unregister_range(void *user_data, struct pin_range *range)
{
	struct toy *toy = user_data;
	int error = enter(toy, &toy->unregister_range, "unregister", range);

	if (!error)
		forget(toy, range);
	return leave(&toy->unregister_range, range, error);
}

static uint64_t count_resets(void *toy)
{
	return ((struct toy *)toy)->resets;
}

static int is_lost(void *toy, const struct pin_range *range)
{
	pthread_mutex_lock(&lock);
	bool was_lost = entry_of(toy, range)->flags & PIN_RANGE_LOST;

	pthread_mutex_unlock(&lock);
	return was_lost;
}

static int hold_begin(void *user_data, uintptr_t work, uintptr_t *token)
{
	struct toy *toy = user_data;

	*token = work;
	return leave(&toy->hold_begin, NULL, enter(toy, &toy->hold_begin, "hold", NULL));
}

static int hold_poll(void *user_data, uintptr_t token)
{
	struct toy *toy = user_data;
	int error = enter(toy, &toy->hold_poll, "poll", NULL);

	return leave(&toy->hold_poll, NULL, error ?: *(atomic_bool *)token ? 0 : EAGAIN);
}

struct pin_plugin toy_descriptor(struct toy *toy, const char *name, unsigned int flags)
{
	require(!(flags & TOY_ONLY_COUNTS) || !(flags & (TOY_RESETS | TOY_BORROWS | TOY_EXCLUDES)),
		"those flags need the table");
	toy->flags = flags;
	return (struct pin_plugin){
		.abi = PIN_PLUGIN_ABI,
		.size = sizeof(struct pin_plugin),
		.name = name,
		.user_data = toy,
		.start = start,
		.stop = stop,
		.describe_device = describe_device,
		.allocate = flags & TOY_ALLOCATES ? allocate : NULL,
		.release = flags & TOY_ALLOCATES ? release : NULL,
		.register_range = flags & TOY_REGISTERS ? register_range : NULL,
		.unregister_range = flags & TOY_REGISTERS ? unregister_range : NULL,
		.count_resets = flags & TOY_RESETS ? count_resets : NULL,
		.is_lost = flags & TOY_RESETS ? is_lost : NULL,
		.hold_begin = hold_begin,
		.hold_poll = hold_poll,
	};
}

bool toy_is_started(const struct toy *toy)
{
	return toy->start.successes > toy->stop.successes;
}

bool toy_covers(struct toy *toy, const void *address, size_t size)
{
	require(size > 0 && !(toy->flags & TOY_ONLY_COUNTS), "toy_covers() cannot tell");
	pthread_mutex_lock(&lock);
	bool covers = most_pinned(toy, address, size) == size;

	pthread_mutex_unlock(&lock);
	return covers;
}

void toy_register_foreign(struct toy *toy, void *address, size_t size)
{
	add_entry(toy, &(struct pin_range){ .base = address, .length = size }, false);
}

void toy_reset(struct toy *toy)
{
	pthread_mutex_lock(&lock);
	for (int i = 0; i < toy->table_size; i++)
		toy->table[i].flags |= PIN_RANGE_LOST;
	toy->resets++;
	pthread_mutex_unlock(&lock);
}

void toy_await(const struct toy_call *call, int count)
{
	while (call->calls < count)
		usleep(NAP_US);
}
