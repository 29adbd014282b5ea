/* expect.c - get blocks for a check, and hold them to what pinalloc promises. */
#include "tool/info/machine.h"
#include "tool/selftest/checks.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* Reading it changes the memlock limit for a moment, so the first call precedes any pinning. */
static const struct machine *this_machine(void)
{
	static struct machine machine;
	static bool is_read;

	if (!is_read)
		read_machine(&machine);
	is_read = true;
	return &machine;
}

size_t affordable(size_t wanted)
{
	if (plan->current->method != PIN_METHOD_MLOCK || this_machine()->memlock_is_lifted)
		return wanted;
	size_t limit = this_machine()->memlock;

	if (limit < 64 * pin_page_size())
		skip("the memlock limit of %s is too low; see 'pinalloc info'", PIN_SIZE(limit));
	return pin_min(wanted, limit / 16);
}

bool are_locks_nominal(void)
{
	return plan->current->method == PIN_METHOD_MLOCK && this_machine()->mlock_is_nominal;
}

void expect_success(int error, const char *function)
{
	if (error)
		give_up("%s failed: %s", function, pin_last_error());
}

static void heed_errors(pin_severity_t severity, const char *message, void *unused)
{
	(void)unused;
	if (severity == PIN_SEVERITY_FATAL)
		give_up("%s", message);
}

void ignore_warnings(void)
{
	pin_set_handler(heed_errors, NULL);
}

char *new_block(size_t size)
{
	char *block = pin_alloc(size, NULL);

	expect_success(!block, "pin_alloc");
	return block;
}

struct blocks new_blocks(void)
{
	struct blocks blocks = { .size = { 1, 100, 4 * PIN_KIB, 100 * PIN_KIB, PIN_MIB + 1,
					   LARGEST_COPY } };

	for (int i = 0; i < SIZE_COUNT; i++) {
		blocks.size[i] = affordable(blocks.size[i]);
		blocks.at[i] = new_block(blocks.size[i]);
	}
	return blocks;
}

void free_blocks(const struct blocks *blocks)
{
	for (int i = 0; i < SIZE_COUNT; i++)
		pin_free(blocks->at[i]);
	pin_trim();
}

char *map_private(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		give_up("mmap failed: %s", strerror(errno));
	return memory;
}

pin_info_t query(const void *address)
{
	pin_info_t info = { .struct_size = sizeof(info) };

	EXPECT_OK(pin_query, address, &info);
	return info;
}

unsigned int new_seed(void)
{
	static unsigned int last;

	return ++last;
}

/* The pattern is a run of words, which is quick even under a sanitizer. */
static uint64_t word_at(size_t offset, unsigned int seed)
{
	return (offset * 0x9e3779b97f4a7c15) ^ (seed * 0x0101010101010101);
}

void fill(char *memory, size_t size, unsigned int seed)
{
	size_t offset = 0;
	uint64_t word = word_at(0, seed);

	for (; size - offset >= sizeof(word); word = word_at(offset += sizeof(word), seed))
		memcpy(memory + offset, &word, sizeof(word));
	memcpy(memory + offset, &word, size - offset);
}

size_t first_difference(const char *memory, size_t size, unsigned int seed)
{
	size_t offset = 0;
	uint64_t word = word_at(0, seed);

	for (uint64_t found; size - offset >= sizeof(word);
	     word = word_at(offset += sizeof(word), seed)) {
		memcpy(&found, memory + offset, sizeof(found));
		if (found != word)
			break;
	}
	for (const char *byte = (const char *)&word; offset < size && memory[offset] == *byte;
	     byte++)
		offset++;
	return offset;
}

void expect_pattern(const char *memory, size_t size, unsigned int seed, const char *when)
{
	size_t offset = first_difference(memory, size, seed);

	if (offset < size)
		give_up("byte %zu of %zu is wrong %s", offset, size, when);
}

void expect_listed(const char *block)
{
	pin_info_t info = query(block);
	bool has_device = driver != &kernel_driver;
	bool must_know = has_device && !sees_pageable_blocks(subject);
	bool is_listed = !must_know;

	for (int i = 0; i < info.plugin_count; i++)
		is_listed |= strcmp(info.plugins[i], subject->name) == 0;
	if (info.refused_count > 0)
		give_up("plugin %s failed to register a block", info.refused[0]);
	if (!is_listed || (must_know && !pin_device_pointer(block, subject->name)))
		give_up("pinalloc says that plugin %s does not know a block", subject->name);
	if (pin_state(block) != (has_device ? PIN_STATE_DEVICE : PIN_STATE_LOCKED))
		give_up("pin_state gives %d for a block", pin_state(block));
}

bool expect_pinned(char *block, size_t size)
{
	enum pinning pinning =
		sees_pageable_blocks(subject) ? CANNOT_TELL : driver->ask(block, size);

	expect_listed(block);
	if (pinning == NOT_PINNED || pinning == PARTLY_PINNED)
		give_up("the %s says that %zu bytes at %p are not pinned%s",
			driver->device_pointer ? "driver" : "kernel", size, (void *)block,
			pinning == PARTLY_PINNED ? " as one range" : "");
	return pinning == PINNED;
}

void expect_unpinned(const char *address, size_t size, const char *when)
{
	enum pinning pinning = driver->ask(address, size);

	if (pinning == PINNED || pinning == PARTLY_PINNED)
		give_up("%zu bytes at %p are still pinned %s", size, (void *)address, when);
}

static char *pageable_memory(void)
{
	static char *memory;

	return memory ?: (memory = map_private(LARGEST_COPY));
}

static void load_buffer(char *host, size_t size, unsigned int seed)
{
	fill(host, size, seed);
	driver->send(host, size);
	driver->finish();
}

static void expect_buffer(char *host, size_t size, unsigned int seed, const char *when)
{
	driver->fetch(host, size);
	driver->finish();
	expect_pattern(host, size, seed, when);
}

void expect_device_reads(char *memory, size_t size, unsigned int seed, const char *when)
{
	driver->send(memory, size);
	driver->finish();
	expect_buffer(pageable_memory(), size, seed, when);
}

void expect_copy_to_device(char *block, size_t size)
{
	unsigned int seed = new_seed();

	fill(block, size, seed);
	expect_device_reads(block, size, seed, "after a copy to the device");
}

void expect_copy_from_device(char *block, size_t size)
{
	unsigned int seed = new_seed();

	load_buffer(pageable_memory(), size, seed);
	fill(block, size, new_seed());
	expect_buffer(block, size, seed, "after a copy from the device");
	if (!driver->fetch_now)
		return;
	fill(block, size, new_seed());
	driver->fetch_now(block, size);
	expect_pattern(block, size, seed, "when a synchronous copy from the device has returned");
}

void expect_usable(char *block, size_t size)
{
	expect_pinned(block, size);
	if (driver->send) {
		expect_copy_to_device(block, size);
		expect_copy_from_device(block, size);
	}
}
