/* targets.c - change which targets are active, and have the backlog follow. */
#include "engine/targets.h"

#include "base/diag.h"
#include "base/settings.h"
#include "engine/fork.h"
#include "engine/helper.h"
#include "engine/hold.h"
#include "engine/idle.h"
#include "engine/reclaim.h"
#include "region/backlog.h"
#include "region/registration.h"
#include "target/call.h"

void pin_provide_helper(void)
{
	struct pin_region_totals totals;

	pin_regions_get_totals(&totals);
	if (pin_settings()->decay.is_timed || (pin_client() && pin_active_targets()) ||
	    (pin_targets_for(&pin_pinned_kind) && totals.pinned > pin_idle_cap() / 2))
		pin_helper_start();
}

static void catch_up(bool waits)
{
	pin_assert_no_lock();
	pin_backlog_settle(PIN_WORK_LIVE, waits);
	pin_recover();
	pin_provide_helper();
}

static void note_started_drivers(uint32_t active_before)
{
	if (pin_active_targets() & ~active_before)
		pin_helper_stop_before_drivers();
}

enum pin_start_result pin_start(bool has_other_way, struct pin_error *conflict)
{
	pin_settings();
	pin_enter();
	uint32_t before = pin_active_targets();
	bool had_started = pin_targets_have_started();
	enum pin_start_result result = pin_targets_start(has_other_way, conflict);

	/* Whoever has the turn may be waiting for us, so a latecomer is left for the next time. */
	if (result == PIN_STARTED && had_started)
		pin_targets_join(NULL, false);
	if (result == PIN_STILL_STARTING && !pin_targets_are_starting_here())
		pin_helper_start_targets();
	note_started_drivers(before);
	if (pin_backlog_review_targets() || pin_active_targets() != before)
		catch_up(false);
	return result;
}

bool pin_start_or_die(bool has_other_way)
{
	struct pin_error conflict;
	enum pin_start_result result = pin_start(has_other_way, &conflict);

	if (result == PIN_IN_CONFLICT)
		pin_fatal("%s", conflict.text);
	return result == PIN_STARTED;
}

void pin_join(const char *plugin)
{
	pin_settings();
	pin_enter();
	uint32_t before = pin_active_targets();

	if (plugin || pin_client() || pin_targets_have_started())
		pin_targets_join(plugin, true);
	note_started_drivers(before);
	pin_backlog_review_targets();
	pin_backlog_review_resets();
	pin_backlog_retry();
	catch_up(true);
}

static bool is_allowed_here(struct pin_error *error)
{
	pin_settings();
	pin_enter();
	return (!pin_is_inside_plugin() && pin_may_wait_for(PIN_RANK_REGION)) ||
	       pin_fail(error, EDEADLK,
			"a plugin that is starting or stopping cannot attach or detach another");
}

/* Returns the slot, or -1.  It waits for no other start, so a constructor may attach. */
static int bring_up(const struct pin_target *model, struct pin_error *error)
{
	bool is_late = pin_targets_have_started();
	struct pin_target *target =
		pin_target_reserve(model, is_late ? PIN_PLACE_LATE : PIN_PLACE_EARLY, error);

	if (!target)
		return -1;
	if (pin_call_start(target, false, error)) {
		if (!is_late || !pin_target_only_allocates(target) ||
		    !pin_copy_of_provider().serial) {
			int slot = target->slot;

			pin_target_activate(target);
			return slot;
		}
		pin_call_stop(target);
		pin_fail(error, ENOTSUP,
			 "it cannot register memory, and the provider has been chosen; attach it "
			 "before the first allocation");
	}
	pin_target_remove(target);
	return -1;
}

bool pin_attach(const struct pin_plugin *descriptor, void *user_data, struct pin_error *error)
{
	struct pin_target model = { .is_attached = true };
	struct pin_error undoing;

	if (!pin_copy_descriptor(&model.ops, descriptor, error)) {
		error->code = EINVAL;
		return pin_explain(error, "cannot attach the plugin: ");
	}
	model.ops.user_data = user_data;
	if (!is_allowed_here(error))
		return false;
	int slot = bring_up(&model, error);

	if (slot < 0)
		return pin_explain(error, "cannot attach plugin %s: ", model.ops.name);
	pin_helper_stop_before_drivers();
	pin_backlog_review_targets();
	catch_up(true);
	if (!pin_settings()->strict || !pin_registrations_are_refused(1U << slot, error))
		return true;
	if (!pin_detach(model.ops.name, &undoing))
		pin_warn("%s; it stays attached", undoing.text);
	error->code = EIO;
	return false;
}

static const struct pin_target *close_if_unused(const char *name, struct pin_error *error)
{
	const struct pin_target *target = pin_target_close(name, error);

	if (target || error->code != EBUSY)
		return target;
	/* The target cannot be closed while it has holds, but those may have ended unnoticed. */
	pin_holds_collect(true, PIN_EVERY_HOLD);
	return pin_target_close(name, error);
}

bool pin_detach(const char *name, struct pin_error *error)
{
	const struct pin_target *target =
		is_allowed_here(error) ? close_if_unused(name, error) : NULL;

	if (!target)
		return false;
	pin_target_await_calls(target);
	pin_backlog_review_targets();
	pin_backlog_settle(PIN_WORK_BUILDING | PIN_WORK_LEFT_BY_OTHERS, true);
	if (pin_registrations_remain(target->slot, error)) {
		error->code = EIO;
		pin_target_activate(target);
		pin_backlog_review_targets();
		catch_up(true);
		return false;
	}
	pin_regions_forget_provider(target);
	pin_recover();
	pin_backlog_settle(PIN_WORK_LEFT_BY_OTHERS, true);
	pin_call_stop(target);
	pin_target_remove(target);
	return true;
}
