/* devices.c - the exported functions that start, list, attach and detach plugins. */
#include "api/fail.h"
#include "base/diag.h"
#include "base/settings.h"
#include "heap/hold.h"
#include "heap/upkeep.h"
#include "region/share.h"
#include "target/attach.h"
#include "target/call.h"

#include <errno.h>
#include <string.h>

#define FIRST_DEVICE_INFO_SIZE (offsetof(pin_device_info_t, name) + 100)

int pin_init(void)
{
	struct pin_error conflict;

	pin_settings();
	enum pin_start_result result = pin_heap_start(PIN_START_PATIENCE, &conflict);

	if (result == PIN_STILL_STARTING && !pin_targets_are_starting_here())
		return pin_reject(EAGAIN, "another thread is still starting a plugin");
	return result == PIN_IN_CONFLICT ? pin_report(&conflict) : 0;
}

/* After a conflict, these list whatever is in use; only a request for memory dies of it. */
static void start(void)
{
	struct pin_error ignored;

	pin_settings();
	pin_heap_start(PIN_START_PATIENCE, &ignored);
}

int pin_device_count(void)
{
	start();
	return pin_target_count_devices();
}

int pin_device_info(int device, pin_device_info_t *theirs)
{
	struct pin_plugin_device description;
	pin_device_info_t info = { 0 };

	start();
	const struct pin_target *target = pin_target_get_device(device, &info.ordinal);

	if (!target)
		return pin_reject(ENODEV, "there is no device %d; there are %d", device,
				  pin_target_count_devices());
	pin_call_describe(target, info.ordinal, &description);
	info.plugin = target->ops.name;
	info.node = description.node;
	info.is_provider = pin_target_is_provider(target);
	memcpy(info.name, description.name, sizeof(info.name));
	pin_target_put(target, PIN_USE_CALL);
	return pin_copy_out(theirs, &info, sizeof(info), FIRST_DEVICE_INFO_SIZE);
}

int pin_find_device(const char *plugin, int ordinal)
{
	start();
	int device = pin_target_find_device(plugin, ordinal);

	if (device < 0)
		pin_reject_null(ENODEV, "plugin \"%s\" is not in use or has no device %d",
				plugin ?: "", ordinal);
	return device;
}

/* Returns whether no target refused a region meanwhile. */
static bool catch_up(struct pin_error *error)
{
	bool is_complete = pin_heap_meet_targets(error);

	return pin_regions_catch_up_fully(PIN_FOREVER, error) && is_complete;
}

static bool detach(const char *name, struct pin_error *error)
{
	struct pin_error already_reported;

	if (pin_targets_detach(name, pin_regions_withdraw, error))
		return true;
	if (error->code == EIO)
		catch_up(&already_reported);
	return false;
}

int pin_attach_plugin(const struct pin_plugin *descriptor, void *user_data)
{
	struct pin_error error;
	struct pin_error undoing;

	pin_settings();
	pin_heap_enter();
	if (!pin_targets_attach(descriptor, user_data, &error))
		return pin_report(&error);
	if (pin_load(&pin_heap_owes_start))
		pin_heap_start_or_die(PIN_START_PATIENCE);
	if (catch_up(&error) || !pin_settings()->strict)
		return 0;
	if (!detach(descriptor->name, &undoing))
		pin_warn("%s; it stays attached", undoing.text);
	error.code = EIO;
	return pin_report(&error);
}

int pin_detach_plugin(const char *name)
{
	struct pin_error error;

	pin_settings();
	if (detach(name, &error))
		return 0;
	if (error.code != EBUSY)
		return pin_report(&error);
	/* Ended holds and idle regions may be all that keeps it. */
	pin_heap_reclaim(false, true);
	return detach(name, &error) ? 0 : pin_report(&error);
}

/* The caller's thread does the work too, as only it can see a context of its own. */
int pin_wait_registered(void)
{
	struct pin_error error;

	pin_settings();
	pin_targets_ask_for_malloc();
	if (pin_pool_at(PIN_POOL_MALLOC) || pin_targets_have_started())
		pin_heap_join(NULL, PIN_FOREVER);
	pin_heap_recover();
	pin_regions_forget_passing_refusals();
	if (!catch_up(&error)) {
		error.code = EIO;
		return pin_report(&error);
	}
	if (pin_regions_have_refusal())
		return pin_reject(EIO,
				  "a plugin failed to register a region; pin_query tells which");
	return 0;
}
