/* checks.c - the list of checks, and when each of them cannot run. */
#include "tool/selftest/checks.h"

static const char *unless_it_pins(const struct subject *of)
{
	bool is_left_out = of->driver != &kernel_driver && !of->has_provider && !of->can_register;

	return is_left_out ? "the plugin neither allocates nor registers memory" : NULL;
}

static const char *unless_it_knows_blocks(const struct subject *of)
{
	return sees_pageable_blocks(of) ? CANNOT_REGISTER : unless_it_pins(of);
}

static const char *unless_it_copies(const struct subject *of)
{
	return of->driver->send ? NULL : of->driver->why_not;
}

static const char *unless_two_devices(const struct subject *of)
{
	return unless_it_copies(of) ?: of->device_count < 2 ? "there is only one device" : NULL;
}

static const char *unless_it_stalls(const struct subject *of)
{
	return of->driver->stall ? NULL : of->driver->why_not;
}

static const char *unless_it_registers(const struct subject *of)
{
	return of->driver == &kernel_driver || of->can_register ? NULL : CANNOT_REGISTER;
}

static const char *unless_it_resets(const struct subject *of)
{
	return of->driver->reset ? NULL : of->driver->why_not;
}

static const char *unless_it_has_contexts(const struct subject *of)
{
	return of->driver->create_context ? NULL : of->driver->why_not;
}

static const char *unless_it_captures(const struct subject *of)
{
	return of->driver->begin_capture ? NULL : of->driver->why_not;
}

const struct probe start_probe = { "start", check_start, STARTS | COMES_LAST, NULL };
const struct probe together_probe = { "together", check_together, COMES_LAST, NULL };
const struct probe hazards_probe = { "on-use-hazards", check_on_use_hazards, WATCHES_ITSELF, NULL };
const struct probe on_use_probe = { "on-use", check_on_use, WATCHES_ITSELF, NULL };

/* Each leaves no block behind, so that the next may share its process. */
const struct probe checks[] = {
	{ "blocks", check_blocks, COMES_FIRST, unless_it_pins },
	{ "pinned", check_pinned, 0, unless_it_knows_blocks },
	{ "to-device", check_to_device, 0, unless_it_copies },
	{ "from-device", check_from_device, 0, unless_it_copies },
	{ "other-device", check_other_device, 0, unless_two_devices },
	{ "hold", check_hold, 0, unless_it_stalls },
	{ "register", check_register, 0, unless_it_registers },
	{ "segment", check_segment, 0, unless_it_registers },
	{ "fork", check_fork, 0, unless_it_pins },
	{ "capture", check_capture, COMES_FIRST, unless_it_captures },
	{ "reset", check_reset, 0, unless_it_resets },
	{ "context", check_context, 0, unless_it_has_contexts },
	{ "green-context", check_green_context, COMES_LAST, unless_it_has_contexts },
	{ 0 },
};
