/* attach.c - add and remove the plugins that the program brings. */
#include "target/attach.h"

#include "target/call.h"
#include "target/start.h"

#include <errno.h>

static int attached_count; /* during a turn */

static bool attach(struct pin_target *target, struct pin_error *error)
{
	if (pin_target_exists(target->ops.name))
		return pin_fail(error, EEXIST, "a plugin of that name is in use");
	if (!pin_turn_start_plugin(target, error))
		return false;
	bool is_late = pin_targets_have_started();

	if (is_late && pin_target_offers(target, PIN_OFFER_ALLOCATE) &&
	    !pin_target_offers(target, PIN_OFFER_REGISTER))
		pin_fail(error, ENOTSUP,
			 "it cannot register memory, and the provider has been chosen; attach it "
			 "before the first allocation");
	else if (pin_target_add(target, (is_late ? PIN_LATE_RANK : 0) + attached_count++, error))
		return true;
	pin_call_stop(target);
	return false;
}

static bool take_turn_or_fail(struct pin_error *error)
{
	return pin_turn_take(PIN_FOREVER) ||
	       pin_fail(error, EDEADLK,
			"a plugin that is starting or stopping cannot attach or detach another");
}

bool pin_targets_attach(const struct pin_plugin *descriptor, void *user_data,
			struct pin_error *error)
{
	struct pin_target target = { .is_attached = true };

	if (!pin_copy_descriptor(&target.ops, descriptor, error)) {
		error->code = EINVAL;
		return pin_explain(error, "cannot attach the plugin: ");
	}
	target.ops.user_data = user_data;
	if (!take_turn_or_fail(error))
		return false;
	bool is_attached = attach(&target, error);

	pin_turn_end();
	return is_attached || pin_explain(error, "cannot attach plugin %s: ", target.ops.name);
}

bool pin_targets_detach(const char *name,
			bool (*drain)(const struct pin_target *, struct pin_error *),
			struct pin_error *error)
{
	if (!take_turn_or_fail(error))
		return false;
	const struct pin_target *target = pin_target_close(name, error);
	bool is_drained = target && drain(target, error);

	if (is_drained) {
		pin_call_stop(target);
		pin_target_remove(target);
	} else if (target) {
		pin_target_reopen(target);
	}
	pin_turn_end();
	return is_drained;
}
