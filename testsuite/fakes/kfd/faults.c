/* faults.c - count the driver's calls, and fail or block them on request. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

/* In the order of the bits of enum kfd_call. */
static const char *const names[] = { "open", "register", "map", "unmap", "release" };
enum { CALL_KINDS = sizeof(names) / sizeof(names[0]) };

static uint64_t counts[CALL_KINDS];
static uint64_t failures;
static unsigned int calls_to_block;
static bool is_blocked;

static struct order {
	unsigned int calls;
	uint64_t calls_to_spare;
	bool persists;
	int error;
} order;

static int ordered_error(enum kfd_call call)
{
	if (!(order.calls & call))
		return 0;
	if (order.calls_to_spare > 0) {
		order.calls_to_spare--;
		return 0;
	}
	if (!order.persists)
		order.calls = 0;
	failures++;
	return order.error;
}

int enter_call(enum kfd_call call)
{
	lock_driver();
	counts[__builtin_ctz(call)]++;
	if (calls_to_block & call) {
		calls_to_block = 0;
		is_blocked = true;
		announce_change();
		while (is_blocked)
			await_change(NULL);
	}
	int error = ordered_error(call);

	unlock_driver();
	return error;
}

static void place_order(unsigned int calls, uint64_t nth, bool persists, int error)
{
	/* ROCr repeats a call that gives one of these, for ever. */
	if (persists && (error == EINTR || error == EAGAIN))
		violation("errno %d cannot persist", error);
	if (calls && (nth == 0 || error <= 0))
		violation("a failure needs a count from 1 and an errno");
	lock_driver();
	order = (struct order){ calls, nth - 1, persists, error };
	unlock_driver();
}

void fail_nth(unsigned int calls, uint64_t nth, int error)
{
	place_order(calls, nth, false, error);
}

void fail_from(unsigned int calls, uint64_t nth, int error)
{
	place_order(calls, nth, true, error);
}

void stop_failing(void)
{
	place_order(0, 1, false, 0);
}

void order_failure(const char *text, int error)
{
	if (!text || !*text)
		return;
	for (int i = 0; i < CALL_KINDS; i++) {
		size_t length = strlen(names[i]);
		char *end;

		if (strncmp(text, names[i], length) != 0 || text[length] != ':')
			continue;
		uint64_t nth = strtoull(text + length + 1, &end, 10);

		place_order(1U << i, nth, *end == '+', error);
		return;
	}
	violation("KFD_FAIL cannot be %s", text);
}

uint64_t failure_count(void)
{
	lock_driver();
	uint64_t count = failures;

	unlock_driver();
	return count;
}

uint64_t call_count(unsigned int calls)
{
	uint64_t count = 0;

	lock_driver();
	for (int i = 0; i < CALL_KINDS; i++)
		count += calls & (1U << i) ? counts[i] : 0;
	unlock_driver();
	return count;
}

void block_call(unsigned int calls)
{
	lock_driver();
	calls_to_block = calls;
	unlock_driver();
}

void wait_until_blocked(void)
{
	lock_driver();
	while (!is_blocked)
		await_change(NULL);
	unlock_driver();
}

void unblock_call(void)
{
	lock_driver();
	calls_to_block = 0;
	is_blocked = false;
	announce_change();
	unlock_driver();
}
