/* holds.c - the exported functions that place and await holds. */
#include "api/fail.h"
#include "base/diag.h"
#include "engine/fork.h"
#include "engine/hold.h"
#include "engine/targets.h"
#include "region/caller-range.h"
#include "target/start.h"

static bool is_in_range(const void *address)
{
	PIN_GUARD(&pin_regions_lock);
	return pin_caller_range_at(address) || pin_outline_at(address);
}

static int hold(const void *address, const struct pin_work *work)
{
	struct pin_error error;
	struct pin_block block;

	pin_enter();
	if (pin_block_containing(address, &block) == PIN_BLOCK_LIVE)
		return pin_hold_add(&block, work, &error) ? 0 : pin_report(&error);
	if (is_in_range(address))
		return pin_hold_add_address(address, work, &error) ? 0 : pin_report(&error);
	return pin_reject(ENOENT,
			  "cannot hold %p: no live block, registered range or segment contains it",
			  address);
}

int pin_hold(const void *address, int (*is_done)(void *arg), void *arg)
{
	if (!is_done)
		return pin_reject(EINVAL, "cannot hold %p: is_done is null", address);
	return hold(address, &(struct pin_work){ .is_done = is_done, .arg = arg });
}

/* A client's block, or a pageable one, can be older than the plugin's start.  A program that
 * has work for a driver has started that driver, so joining is enough. */
static const struct pin_target *find_target(const char *plugin)
{
	pin_enter();
	const struct pin_target *target = pin_target_get_named(plugin, PIN_USE_HOLD);

	if (target || !plugin)
		return target;
	pin_join(plugin);
	return pin_target_get_named(plugin, PIN_USE_HOLD);
}

int pin_hold_device(const void *address, const char *plugin, uintptr_t work)
{
	const struct pin_target *target = find_target(plugin);

	if (!target)
		return pin_reject(ENODEV, "cannot hold %p: plugin \"%s\" is not in use", address,
				  plugin ?: "");
	int code = hold(address, &(struct pin_work){ .target = target, .token = work });

	if (code != 0)
		pin_target_put(target, PIN_USE_HOLD);
	return code;
}

/* A forked child, or a program that has detached the plugin, has ended all that it had with that
 * driver.  So has one that has not even loaded the driver. */
static bool has_no_driver(const char *plugin)
{
	return plugin && !pin_target_exists(plugin) &&
	       (pin_target_is_gone(plugin) || pin_driver_presence(plugin) == PIN_DRIVER_IS_ABSENT);
}

enum protection { IS_HELD, NEEDS_NO_HOLD, CANNOT_BE_HELD };

/* A block with no state word is the other heap's. */
static enum protection protect(const struct pin_block *block, const char *plugin, uintptr_t work,
			       struct pin_error *error)
{
	if (has_no_driver(plugin))
		return NEEDS_NO_HOLD;
	struct pin_work marked = { .target = find_target(plugin), .token = work };

	if (!marked.target && plugin && pin_targets_found_idle(plugin))
		return NEEDS_NO_HOLD;
	if (!marked.target) {
		pin_fail(error, ENODEV,
			 plugin && pin_driver_presence(plugin) == PIN_DRIVER_IS_LOADED
				 ? "the driver of plugin \"%s\" is loaded, but the plugin is not "
				   "in use"
				 : "plugin \"%s\" is not in use",
			 plugin ?: "");
		return CANNOT_BE_HELD;
	}
	if (block->state ? pin_hold_add(block, &marked, error)
			 : pin_hold_add_others(block->base, &marked, error))
		return IS_HELD;
	pin_target_put(marked.target, PIN_USE_HOLD);
	return CANNOT_BE_HELD;
}

void pin_free_after(void *address, const char *plugin, uintptr_t work)
{
	static atomic_bool has_warned;
	const struct pin_client *client = pin_client();
	struct pin_block block = { .base = address };
	struct pin_error error;
	PIN_KEEP_ERRNO;

	if (!address)
		return;
	pin_enter();
	if (!client || pin_map_area(address))
		pin_block_vet(address, &block, "pin_free_after");
	enum protection protection = protect(&block, plugin, work, &error);

	if (protection == CANNOT_BE_HELD && !atomic_exchange(&has_warned, true))
		pin_warn("pin_free_after: %s; such blocks stay out of use", error.text);
	if (client && !block.state && protection == NEEDS_NO_HOLD)
		client->free_foreign(address);
	if (block.state &&
	    (protection != CANNOT_BE_HELD || pin_hold_add(&block, &(struct pin_work){ 0 }, &error)))
		pin_free(address);
}

int pin_wait_holds(void)
{
	struct pin_error error;

	pin_enter();
	return pin_holds_wait(&error) ? 0 : pin_report(&error);
}
