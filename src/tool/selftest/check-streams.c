/* check-streams.c - holds follow a stream, in a green context too, and spoil no graph capture. */
#include "tool/selftest/checks.h"

#include <errno.h>
#include <string.h>

#define RIVALS 4

struct waiter {
	pthread_t thread;
	atomic_bool has_returned;
};

/* On a thread of its own, which polls the hold and has no context. */
static void *wait_for_holds(void *data)
{
	struct waiter *waiter = data;

	EXPECT_OK(pin_wait_holds);
	waiter->has_returned = true;
	return NULL;
}

/* A copy of pageable memory would wait for the stalled stream. */
static bool can_relay(void)
{
	return driver->send && !sees_pageable_blocks(subject);
}

/* Queues a copy from the block, and one that brings the same bytes to the witness. */
static void relay_and_hold(char *block, char *witness, size_t size)
{
	if (can_relay()) {
		driver->send(block, size);
		driver->fetch(witness, size);
	}
	expect_success(driver->hold(block), "the hold");
}

/* Returns whether any of the new blocks lay on the held one. */
static bool scribble_on_new_blocks(const char *held, size_t size)
{
	char *rivals[RIVALS];
	bool is_reused = false;

	for (int i = 0; i < RIVALS; i++) {
		rivals[i] = memset(new_block(size), 0, size);
		is_reused |= rivals[i] < held + size && held < rivals[i] + size;
	}
	for (int i = 0; i < RIVALS; i++)
		pin_free(rivals[i]);
	return is_reused;
}

void check_hold(void)
{
	size_t size = affordable(256 * PIN_KIB);
	pin_stats_t stats = { .struct_size = sizeof(stats) };
	struct waiter waiter = { 0 };
	unsigned int seed = new_seed();

	/* Pinning and a first copy or event may wait for the device, so they precede the stall. */
	driver->open();
	EXPECT_OK(pin_reserve, 2 * (RIVALS + 2) * size, NULL);
	char *witness = new_block(size);
	char *block = new_block(size);

	relay_and_hold(block, witness, size);
	EXPECT_OK(pin_wait_holds);
	if (driver->finish)
		driver->finish();

	fill(block, size, seed);
	driver->stall();
	relay_and_hold(block, witness, size);
	pin_free(block);
	if (pthread_create(&waiter.thread, NULL, wait_for_holds, &waiter) != 0)
		give_up("cannot start a thread");
	pause_for(0.03);

	bool is_reused = scribble_on_new_blocks(block, size);
	bool has_ended = waiter.has_returned;
	bool was_idle = driver->is_idle();

	if (!was_idle && (has_ended || is_reused))
		give_up("%s while the stream was stalled",
			has_ended ? "the hold ended" : "a held block was handed out");
	if (!driver->resume())
		give_up("a call waited for the stalled stream");
	if (was_idle)
		give_up("the driver calls a stalled stream idle");
	pthread_join(waiter.thread, NULL);

	/* Nothing but the hold has waited for these copies. */
	if (can_relay())
		expect_pattern(witness, size, seed, "when the hold on its copy has ended");
	if (!driver->hold_is_work && !driver->is_idle())
		give_up("the hold ended before the stream was idle");
	if (driver->finish)
		driver->finish();
	EXPECT_OK(pin_get_stats, &stats);
	if (stats.held_bytes != 0)
		give_up("the block stays out of use after its hold");
	pin_free(witness);
	pin_trim();
}

void check_capture(void)
{
	/* The plugin does its first work, and pins a region, during the capture. */
	driver->open();
	driver->begin_capture();
	char *block = new_block(LARGEST_COPY);
	int error = driver->hold(block);

	if (error && (error != ENOTSUP || !strstr(pin_last_error(), "capturing")))
		give_up("a hold on a capturing stream was not refused as such: %s",
			pin_last_error());
	pin_trim();
	if (!error && query(block).holds != 1)
		give_up("a hold on a capturing stream has ended before its graph");
	driver->end_capture();
	EXPECT_OK(pin_wait_holds);
	expect_usable(block, LARGEST_COPY);

	/* A hold on one stream is polled while another captures. */
	driver->send(block, LARGEST_COPY);
	expect_success(driver->hold(block), "the hold");
	driver->begin_capture();
	EXPECT_OK(pin_wait_holds);
	driver->end_capture();
	driver->finish();
	pin_free(block);
	pin_trim();
}

void check_green_context(void)
{
	driver->open();
	driver->enter_green_context();

	char *block = new_block(PIN_MIB);

	expect_usable(block, PIN_MIB);
	driver->send(block, PIN_MIB);
	expect_success(driver->hold(block), "the hold");
	pin_free(block);
	EXPECT_OK(pin_wait_holds);
	if (!driver->is_idle())
		give_up("the hold ended before the stream was idle");
}
