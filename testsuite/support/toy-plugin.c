/* toy-plugin.c - the callbacks of the recording plugin. */
#include "toy-plugin.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Allocations are dirty and start this far into a page, as the ABI allows. */
enum { MISALIGNMENT = 24, DIRT = 0xa5 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(bool holds, const char *breach)
{
	if (holds)
		return;
	fprintf(stderr, "toy plugin: %s\n", breach);
	abort();
}

static struct toy *running(void *user_data)
{
	struct toy *toy = user_data;

	require(toy->starts == toy->stops + 1, "called while not started");
	return toy;
}

static struct pin_range *find_range(struct toy *toy, const void *base)
{
	for (int i = 0; i < TOY_MAX_RANGES; i++)
		if (toy->ranges[i].base == base)
			return &toy->ranges[i];
	return NULL;
}

static void remember(struct toy *toy, struct pin_range *range)
{
	range->cookie[0] = (uintptr_t)toy;
	range->cookie[1] = ~(uintptr_t)range->base;
	if (toy->device_offset)
		range->device_base = (char *)range->base + toy->device_offset;
	pthread_mutex_lock(&lock);
	struct pin_range *slot = find_range(toy, NULL);

	require(slot, "too many ranges");
	require(!find_range(toy, range->base), "given a range twice");
	*slot = *range;
	pthread_mutex_unlock(&lock);
}

static void forget(struct toy *toy, const struct pin_range *range)
{
	char *page = (char *)range->base - (uintptr_t)range->base % (size_t)sysconf(_SC_PAGESIZE);

	require(msync(page, 1, MS_ASYNC) == 0, "a range was unmapped while registered");
	pthread_mutex_lock(&lock);
	struct pin_range *known = find_range(toy, range->base);

	require(known && known->length == range->length, "given back an unknown range");
	require(memcmp(known->cookie, range->cookie, sizeof(range->cookie)) == 0,
		"a cookie was changed");
	*known = (struct pin_range){ 0 };
	pthread_mutex_unlock(&lock);
}

int toy_range_count(struct toy *toy)
{
	int count = 0;

	pthread_mutex_lock(&lock);
	for (int i = 0; i < TOY_MAX_RANGES; i++)
		count += toy->ranges[i].base != NULL;
	pthread_mutex_unlock(&lock);
	return count;
}

bool toy_covers(struct toy *toy, const void *address, size_t size)
{
	bool covered = false;

	pthread_mutex_lock(&lock);
	for (int i = 0; i < TOY_MAX_RANGES && !covered; i++) {
		uintptr_t base = (uintptr_t)toy->ranges[i].base;

		covered = base <= (uintptr_t)address &&
			  (uintptr_t)address + size <= base + toy->ranges[i].length;
	}
	pthread_mutex_unlock(&lock);
	return covered;
}

static int start(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	struct toy *toy = user_data;

	require(toy->starts == toy->stops, "started twice");
	toy->host = host;
	if (toy->on_start)
		toy->on_start();
	if (toy->start_error)
		return host->fail(toy->start_error, "the toy will not start");
	if (toy->device_count)
		offer->device_count = toy->device_count;
	offer->flags |= toy->extra_offer;
	toy->starts++;
	return 0;
}

static void stop(void *user_data)
{
	struct toy *toy = running(user_data);

	require(toy_range_count(toy) == 0, "stopped with ranges left");
	toy->stops++;
}

static int describe_device(void *user_data, int ordinal, struct pin_plugin_device *device)
{
	running(user_data);
	snprintf(device->name, sizeof(device->name), "Toy %d", ordinal);
	return 0;
}

static int allocate(void *user_data, struct pin_range *range)
{
	struct toy *toy = running(user_data);
	int error = toy->allocate_error;

	if (error)
		return toy->host->fail(error, "the toy will not allocate");
	char *pages = mmap(NULL, range->length + MISALIGNMENT, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return toy->host->fail(errno, "the toy has no memory");
	range->base = memset(pages + MISALIGNMENT, DIRT, range->length);
	remember(toy, range);
	toy->allocations++;
	return 0;
}

static int release(void *user_data, struct pin_range *range)
{
	forget(running(user_data), range);
	munmap((char *)range->base - MISALIGNMENT, range->length + MISALIGNMENT);
	return 0;
}

static int register_range(void *user_data, struct pin_range *range)
{
	struct toy *toy = running(user_data);
	int error = toy->register_error;

	if (error && toy->registrations >= toy->accepted)
		return toy->host->fail(error, "the toy will not register");
	remember(toy, range);
	toy->registrations++;
	return 0;
}

static int unregister_range(void *user_data, struct pin_range *range)
{
	struct toy *toy = running(user_data);
	int error = toy->unregister_error;

	if (error)
		return toy->host->fail(error, "the toy will not unregister");
	forget(toy, range);
	return 0;
}

static int hold_begin(void *user_data, uintptr_t work, uintptr_t *token)
{
	running(user_data);
	*token = work;
	return 0;
}

static int hold_poll(void *user_data, uintptr_t token)
{
	running(user_data);
	return atomic_load((atomic_bool *)token) ? 0 : EAGAIN;
}

struct pin_plugin toy_registrar(const char *name)
{
	return (struct pin_plugin){
		.abi = PIN_PLUGIN_ABI,
		.size = sizeof(struct pin_plugin),
		.name = name,
		.start = start,
		.stop = stop,
		.describe_device = describe_device,
		.register_range = register_range,
		.unregister_range = unregister_range,
		.hold_begin = hold_begin,
		.hold_poll = hold_poll,
	};
}

struct pin_plugin toy_provider(const char *name)
{
	struct pin_plugin plugin = toy_registrar(name);

	plugin.allocate = allocate;
	plugin.release = release;
	return plugin;
}
