/* devices.c - the exported functions that start, list, attach and detach plugins. */
#include "api/fail.h"
#include "engine/targets.h"
#include "heap/pool.h"
#include "region/registration.h"
#include "target/call.h"

#include <string.h>

#define FIRST_DEVICE_INFO_SIZE (offsetof(pin_device_info_t, name) + 100)

int pin_init(void)
{
	struct pin_error conflict;
	enum pin_start_result result = pin_start(false, &conflict);

	if (result == PIN_STILL_STARTING && !pin_targets_are_starting_here())
		return pin_reject(EAGAIN,
				  "another thread is still starting a plugin or loading a library");
	return result == PIN_IN_CONFLICT ? pin_report(&conflict) : 0;
}

/* After a conflict, these list whatever is in use; only a request for memory dies of it. */
int pin_device_count(void)
{
	pin_start(false, &(struct pin_error){ 0 });
	return pin_target_count_devices();
}

int pin_device_info(int device, pin_device_info_t *theirs)
{
	struct pin_plugin_device description;
	pin_device_info_t info = { 0 };

	pin_start(false, &(struct pin_error){ 0 });
	const struct pin_target *target = pin_target_get_device(device, &info.ordinal);

	if (!target)
		return pin_reject(ENODEV, "there is no device %d; there are %d", device,
				  pin_target_count_devices());
	pin_call_describe(target, info.ordinal, &description);
	info.plugin = target->ops.name;
	info.node = description.node;
	info.is_provider = target->serial == pin_copy_of_provider().serial;
	memcpy(info.name, description.name, sizeof(info.name));
	pin_target_put(target, PIN_USE_CALL);
	return pin_copy_out(theirs, &info, sizeof(info), FIRST_DEVICE_INFO_SIZE);
}

int pin_find_device(const char *plugin, int ordinal)
{
	pin_start(false, &(struct pin_error){ 0 });
	int device = pin_target_find_device(plugin, ordinal);

	if (device < 0)
		errno = pin_reject(ENODEV, "plugin \"%s\" is not in use or has no device %d",
				   plugin ?: "", ordinal);
	return device;
}

int pin_attach_plugin(const struct pin_plugin *descriptor, void *user_data)
{
	struct pin_error error;

	return pin_attach(descriptor, user_data, &error) ? 0 : pin_report(&error);
}

int pin_detach_plugin(const char *name)
{
	struct pin_error error;

	return pin_detach(name, &error) ? 0 : pin_report(&error);
}

int pin_wait_registered(void)
{
	struct pin_error error;

	if (pin_client() && !pin_client()->offer_heap(&error))
		return pin_report(&error);
	pin_join(NULL);
	if (!pin_registrations_are_refused(pin_active_targets(), &error))
		return 0;
	return pin_reject(error.cause == PIN_CAUSE_BUDGET ? ENOMEM : EIO,
			  "a plugin failed to register a region, and pin_query tells which: %s",
			  error.text);
}
