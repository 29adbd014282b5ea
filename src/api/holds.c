/* holds.c - the exported functions that place and await holds. */
#include "api/fail.h"
#include "base/diag.h"
#include "engine/fork.h"
#include "engine/hold.h"
#include "engine/targets.h"

static int hold(const void *address, const struct pin_work *work)
{
	struct pin_error error;
	struct pin_block block;

	pin_enter();
	if (pin_block_containing(address, &block) != PIN_BLOCK_LIVE)
		return pin_reject(ENOENT, "cannot hold %p: no live block contains it", address);
	return pin_hold_add(&block, work, &error) ? 0 : pin_report(&error);
}

int pin_hold(const void *address, int (*is_done)(void *arg), void *arg)
{
	if (!is_done)
		return pin_reject(EINVAL, "cannot hold %p: is_done is null", address);
	return hold(address, &(struct pin_work){ .is_done = is_done, .arg = arg });
}

/* A block of malloc's, or a pageable one, can be older than the plugin's start.  A program that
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

void pin_free_after(void *address, const char *plugin, uintptr_t work)
{
	static atomic_bool has_warned;
	struct pin_block block;
	PIN_KEEP_ERRNO;

	if (!address)
		return;
	pin_block_vet(address, &block, "pin_free_after");
	if (pin_hold_device(address, plugin, work) == 0) {
		pin_free(address);
		return;
	}
	if (!atomic_exchange(&has_warned, true))
		pin_warn("pin_free_after: %s; such blocks stay out of use", pin_last_error());
	if (pin_hold_add(&block, &(struct pin_work){ 0 }, &(struct pin_error){ 0 }))
		pin_free(address);
}

int pin_wait_holds(void)
{
	struct pin_error error;

	pin_enter();
	return pin_holds_wait(&error) ? 0 : pin_report(&error);
}
