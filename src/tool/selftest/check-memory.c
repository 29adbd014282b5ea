/* check-memory.c - blocks and registered ranges are pinned, copy correctly, and are given back. */
#include "tool/selftest/checks.h"

/* The program has not touched the driver, so the plugin has to start the device itself. */
void check_blocks(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };
	pin_method_t method = plan->current->method;
	struct blocks blocks = new_blocks();

	for (int i = 0; i < SIZE_COUNT; i++) {
		pin_method_t used = query(blocks.at[i]).method;

		expect_listed(blocks.at[i]);
		if (used != method)
			give_up("a block was pinned by the method %s", method_name(used) ?: "none");
		fill(blocks.at[i], blocks.size[i], (unsigned int)i);
	}
	for (int i = 0; i < SIZE_COUNT; i++)
		expect_pattern(blocks.at[i], blocks.size[i], (unsigned int)i,
			       "after other blocks were written");
	free_blocks(&blocks);
	EXPECT_OK(pin_get_stats, &stats);
	if (stats.pinned_bytes != 0)
		give_up("pin_trim could not give back %s", PIN_SIZE(stats.pinned_bytes));
}

static void expect_device_pointer(char *address)
{
	void *ours = pin_device_pointer(address, subject->name);
	void *theirs = driver->device_pointer(address);

	if (ours != theirs)
		give_up("pin_device_pointer gives %p for %p, but the driver gives %p", ours,
			(void *)address, theirs);
}

void check_pinned(void)
{
	bool is_confirmed = true;

	driver->open();

	struct blocks blocks = new_blocks();

	for (int i = 0; i < SIZE_COUNT; i++) {
		is_confirmed &= expect_pinned(blocks.at[i], blocks.size[i]);
		if (driver->device_pointer)
			expect_device_pointer(blocks.at[i]);
	}
	free_blocks(&blocks);
	for (int i = 0; i < SIZE_COUNT; i++)
		expect_unpinned(blocks.at[i], blocks.size[i], "after pin_trim");
	if (!is_confirmed)
		conclude(plan->current, SKIPPED, "%s", driver->why_blind);
	else if (are_locks_nominal())
		conclude(plan->current, PASSED,
			 "gVisor has the locks, but its host may still swap");
}

/* The second round is likely to get the old addresses, where a stale mapping would show. */
static void copy_each_size(void (*expect_copy)(char *block, size_t size))
{
	driver->open();
	for (int round = 0; round < 2; round++) {
		struct blocks blocks = new_blocks();

		for (int i = 0; i < SIZE_COUNT; i++)
			expect_copy(blocks.at[i], blocks.size[i]);
		free_blocks(&blocks);
	}
}

void check_to_device(void)
{
	copy_each_size(expect_copy_to_device);
}

void check_from_device(void)
{
	copy_each_size(expect_copy_from_device);
}

void check_other_device(void)
{
	driver->open();

	char *block = new_block(PIN_MIB);

	if (!driver->switch_device(true))
		skip("no second device can be used");
	expect_usable(block, PIN_MIB);
	if (!driver->switch_device(false))
		give_up("the first device can no longer be used");
	pin_free(block);
	pin_trim();
}

static void register_and_use(char *range, size_t size)
{
	unsigned int seed = new_seed();

	fill(range, size, seed);
	EXPECT_OK(pin_register, range, size);
	expect_pattern(range, size, seed, "after pin_register");
	expect_usable(range, size);
	fill(range, size, seed);
	EXPECT_OK(pin_unregister, range, size);
	expect_pattern(range, size, seed, "after pin_unregister");
}

void check_register(void)
{
	size_t size = affordable(4 * pin_page_size());
	char *own = map_private(size);

	driver->open();
	register_and_use(own, size);
	expect_unpinned(own, size, "after pin_unregister");
	register_and_use(own + 100, size - 200);
	expect_unpinned(own, size, "after pin_unregister");
	if (!driver->pin)
		return;

	/* What the program has pinned is borrowed, and left as it was. */
	driver->pin(own, size);
	register_and_use(own + 100, 1000);

	enum pinning pinning = driver->ask(own, size);

	if (pinning != PINNED && pinning != CANNOT_TELL)
		give_up("pin_unregister has ended the program's own registration");
	driver->unpin(own, size);
}
