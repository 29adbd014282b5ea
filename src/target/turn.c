/* turn.c - take, await and end the turn. */
#include "target/turn.h"

#include "target/call.h"

#include <string.h>

static _Atomic uint32_t turn;
static PIN_TLS bool has_turn;
static atomic_bool may_call_back; /* the plugin that is starting is not one of ours */

bool pin_turn_take(uint64_t deadline)
{
	if (has_turn)
		return false;
	/* Acquire, paired with the release in pin_turn_end(): publishes what the last turn did. */
	while (atomic_exchange_explicit(&turn, 1, memory_order_acquire))
		if (!pin_wait_while(&turn, 1, deadline))
			return false;
	has_turn = true;
	return true;
}

bool pin_turn_await(uint64_t patience)
{
	uint64_t last_chance = pin_now() + PIN_START_PATIENCE;

	while (!pin_turn_take(pin_now() + patience))
		if (has_turn || pin_load(&may_call_back) || pin_now() >= last_chance)
			return false;
	return true;
}

void pin_turn_end(void)
{
	has_turn = false;
	atomic_store_explicit(&turn, 0, memory_order_release);
	pin_wake_all(&turn);
}

bool pin_turn_is_ours(void)
{
	return has_turn;
}

bool pin_turn_start_plugin(struct pin_target *target, struct pin_error *error)
{
	const char *name = target->ops.name;
	bool is_ours =
		strcmp(name, "cuda") == 0 || strcmp(name, "hsa") == 0 || strcmp(name, "hip") == 0;

	pin_store(&may_call_back, target->is_attached || !is_ours);
	bool has_started = pin_call_start(target, error);

	pin_store(&may_call_back, false);
	return has_started;
}

bool pin_turn_reset_in_child(void)
{
	return atomic_exchange(&turn, has_turn);
}
