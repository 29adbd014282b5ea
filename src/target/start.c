/* start.c - start, join, attach and detach plugins, and choose the provider.
 *
 * These take turns.  The turn is not a lock: its owner calls drivers, fork does
 * not wait for it, and allocation waits for it only until the first start. */
#include "target/start.h"

#include "base/diag.h"
#include "target/call.h"

#include <errno.h>
#include <string.h>

/* Plugins attached before the start, then files, then plugins attached later. */
enum { FILE_RANK = 1 << 29, LATE_RANK = 1 << 30 };

static _Atomic uint32_t turn;
static PIN_TLS bool has_turn;
static atomic_bool may_call_back; /* the plugin that is starting is not one of ours */

/* Written during a turn, and constant once `is_started`. */
static atomic_bool is_started;
static struct pin_plugin_file files[PIN_MAX_PLUGINS];
static int file_count;
static bool are_files_loaded;
static struct pin_error conflict;
static const struct pin_error *failure;
static int attached_count;

static bool take_turn(uint64_t deadline)
{
	if (has_turn)
		return false;
	while (atomic_exchange_explicit(&turn, 1, memory_order_acquire))
		if (!pin_wait_while(&turn, 1, deadline))
			return false;
	has_turn = true;
	return true;
}

static void end_turn(void)
{
	has_turn = false;
	atomic_store_explicit(&turn, 0, memory_order_release);
	pin_wake_all(&turn);
}

static bool started(void)
{
	/* Acquire, paired with the release in start_all(): publishes its results. */
	return atomic_load_explicit(&is_started, memory_order_acquire);
}

static bool can(const struct pin_target *target, uint32_t ability)
{
	return target->offer.flags & ability;
}

static bool is_in_use(const char *name)
{
	const struct pin_target *target = pin_target_get_named(name, PIN_USE_CALL);

	if (target)
		pin_target_put(target, PIN_USE_CALL);
	return target != NULL;
}

static bool start_one(struct pin_target *target, struct pin_error *error)
{
	const char *name = target->ops.name;

	pin_store(&may_call_back,
		  target->is_attached || (strcmp(name, "cuda") != 0 && strcmp(name, "hsa") != 0));
	bool has_started = pin_call_start(target, error);

	pin_store(&may_call_back, false);
	return has_started;
}

/* The short patience is for a plugin that may be waiting for us.  A slow driver is waited for. */
static bool await_turn(uint64_t patience)
{
	uint64_t last_chance = pin_now() + PIN_START_PATIENCE;

	while (!take_turn(pin_now() + patience))
		if (has_turn || pin_load(&may_call_back) || pin_now() >= last_chance)
			return false;
	return true;
}

static void report_broken(struct pin_plugin_file *file)
{
	file->state = PIN_FILE_BROKEN;
	file->why.cause = PIN_CAUSE_DRIVER;
	failure = &file->why;
	pin_downgrade_again(PIN_CAUSE_DRIVER);
	pin_warn("%s", file->why.text);
}

static void load_files(void)
{
	if (are_files_loaded)
		return;
	are_files_loaded = true;
	file_count = pin_load_plugins(files);
	for (struct pin_plugin_file *file = files; file < files + file_count; file++) {
		if (file->state == PIN_FILE_BROKEN)
			report_broken(file);
		for (const struct pin_plugin_file *earlier = files; earlier < file; earlier++) {
			if (file->state != PIN_FILE_LOADED || earlier->state != PIN_FILE_LOADED ||
			    strcasecmp(earlier->name, file->name) != 0)
				continue;
			file->state = PIN_FILE_CONFLICT;
			pin_fail(&file->why, EINVAL,
				 "two plugins are named %s, %s and %s; keep one of them in "
				 "PINALLOC_PLUGINS",
				 file->name, earlier->path, file->path);
		}
	}
}

static void yield_to_attached(struct pin_plugin_file *file)
{
	if (file->state != PIN_FILE_LOADED || !is_in_use(file->name))
		return;
	file->state = pin_plugins_are_named() ? PIN_FILE_CONFLICT : PIN_FILE_SKIPPED;
	if (file->state == PIN_FILE_SKIPPED)
		pin_fail(&file->why, EEXIST, "the program attached a plugin of that name");
	else
		pin_fail(&file->why, EINVAL,
			 "two plugins are named %s, %s and one that the program attached; take the "
			 "file out of PINALLOC_PLUGINS",
			 file->name, file->path);
}

static void note_outcome(struct pin_plugin_file *file, bool has_started)
{
	if (has_started) {
		file->state = PIN_FILE_STARTED;
	} else if (file->why.code == ENODEV) {
		file->state = PIN_FILE_SKIPPED;
	} else {
		pin_explain(&file->why, "plugin %s failed to start: ", file->name);
		report_broken(file);
	}
}

static void activate(struct pin_plugin_file *file)
{
	if (pin_target_add(&file->target, FILE_RANK + (int)(file - files), &file->why)) {
		file->state = PIN_FILE_ACTIVE;
		pin_debug("plugin %s: using %d device(s)", file->name,
			  file->target.offer.device_count);
		return;
	}
	pin_call_stop(&file->target);
	note_outcome(file, false);
}

/* Offers `target`, next in plugin order, for the role.  Returns false on a conflict. */
static bool consider(const struct pin_target *target, const struct pin_target **provider,
		     struct pin_error *error)
{
	if (!can(target, PIN_OFFER_ALLOCATE) || (*provider && can(target, PIN_OFFER_REGISTER)))
		return true;
	if (!*provider) {
		*provider = target;
		return true;
	}
	const char *first = (*provider)->ops.name;
	const char *second = target->ops.name;

	if ((*provider)->is_attached)
		pin_fail(error, EINVAL, "detach one of them, or leave %s out of PINALLOC_PLUGINS",
			 second);
	else if (can(*provider, PIN_OFFER_REGISTER))
		pin_fail(error, EINVAL, "set PINALLOC_PLUGINS=%s,%s so that %s provides it instead",
			 second, first, second);
	else
		pin_fail(error, EINVAL, "set PINALLOC_PLUGINS=%s or PINALLOC_PLUGINS=%s to use one",
			 first, second);
	return pin_explain(
		error,
		"plugins %s and %s conflict: %s provides the pinned memory, and %s cannot "
		"register memory that it did not allocate, so its devices could never use "
		"it; ",
		first, second, first, second);
}

/* No target can be removed while we have the turn, so the pointers stay valid. */
static bool consider_attached(const struct pin_target **provider)
{
	int order[PIN_MAX_PLUGINS];
	bool agree = true;

	for (int i = 0, count = pin_target_order(order); agree && i < count; i++) {
		const struct pin_target *target = pin_target_get(order[i]);

		agree = !target->is_attached || consider(target, provider, &conflict);
		pin_target_put(target, PIN_USE_CALL);
	}
	return agree;
}

static bool start_files(const struct pin_target **provider)
{
	for (struct pin_plugin_file *file = files; file < files + file_count; file++) {
		yield_to_attached(file);
		if (file->state == PIN_FILE_CONFLICT) {
			conflict = file->why;
			return false;
		}
	}
	for (struct pin_plugin_file *file = files; file < files + file_count; file++) {
		if (file->state == PIN_FILE_LOADED)
			note_outcome(file, start_one(&file->target, &file->why));
		if (file->state == PIN_FILE_SKIPPED)
			pin_debug("plugin %s: skipped: %s", file->name, file->why.text);
		if ((file->state == PIN_FILE_STARTED || file->state == PIN_FILE_ACTIVE) &&
		    !consider(&file->target, provider, &conflict)) {
			if (file->state == PIN_FILE_STARTED)
				pin_call_stop(&file->target);
			file->state = PIN_FILE_CONFLICT;
			file->why = conflict;
			return false;
		}
	}
	return true;
}

static void appoint(const struct pin_target *choice)
{
	const struct pin_target *provider =
		choice ? pin_target_get_named(choice->ops.name, PIN_USE_CALL) : NULL;

	pin_debug("the provider is %s", provider ? provider->ops.name : "none; using mlock");
	if (provider) {
		pin_target_set_provider(provider);
		pin_target_put(provider, PIN_USE_CALL);
	}
}

static void start_all(void)
{
	const struct pin_target *provider = NULL;

	load_files();
	bool agree = consider_attached(&provider) && start_files(&provider);

	for (struct pin_plugin_file *file = files; file < files + file_count; file++) {
		if (file->state != PIN_FILE_STARTED)
			continue;
		if (agree) {
			activate(file);
		} else {
			pin_call_stop(&file->target);
			file->state = PIN_FILE_SKIPPED;
			pin_fail(&file->why, EINVAL, "it was stopped because of the conflict");
		}
	}
	if (agree)
		appoint(provider);
	else
		conflict.code = EINVAL;
	atomic_store_explicit(&is_started, true, memory_order_release);
}

enum pin_start_result pin_targets_start(uint64_t patience, struct pin_error *error)
{
	enum pin_start_result result = PIN_STARTED_BEFORE;

	if (!started()) {
		if (!await_turn(patience))
			return PIN_STILL_STARTING;
		if (!started()) {
			start_all();
			result = PIN_STARTED_NOW;
		}
		end_turn();
	}
	if (conflict.code == 0)
		return result;
	*error = conflict;
	return PIN_IN_CONFLICT;
}

bool pin_targets_are_starting_here(void)
{
	return has_turn && !started();
}

const struct pin_error *pin_targets_failure(void)
{
	return started() ? failure : NULL;
}

static bool join(struct pin_plugin_file *file)
{
	bool has_joined = pin_call_join(&file->target, &file->why);

	if (!has_joined && (file->why.code == EAGAIN || file->why.code == EINPROGRESS))
		return false;
	note_outcome(file, has_joined);
	if (has_joined)
		activate(file);
	return true;
}

bool pin_targets_join(const char *name)
{
	bool is_awaited = false;

	if (started())
		return false;
	if (!take_turn(PIN_FOREVER))
		return true;
	load_files();
	for (struct pin_plugin_file *file = files; !started() && file < files + file_count; file++)
		if (file->state == PIN_FILE_LOADED && (!name || strcmp(name, file->name) == 0) &&
		    !is_in_use(file->name))
			is_awaited |= !join(file);
	end_turn();
	return is_awaited;
}

static bool attach(struct pin_target *target, struct pin_error *error)
{
	if (is_in_use(target->ops.name))
		return pin_fail(error, EEXIST, "a plugin of that name is in use");
	if (!start_one(target, error))
		return false;
	if (started() && can(target, PIN_OFFER_ALLOCATE) && !can(target, PIN_OFFER_REGISTER))
		pin_fail(error, ENOTSUP,
			 "it cannot register memory, and the provider has been chosen; attach it "
			 "before the first allocation");
	else if (pin_target_add(target, (started() ? LATE_RANK : 0) + attached_count++, error))
		return true;
	pin_call_stop(target);
	return false;
}

static bool take_turn_or_fail(struct pin_error *error)
{
	return take_turn(PIN_FOREVER) ||
	       pin_fail(error, EDEADLK,
			"a plugin that is starting or stopping cannot attach or "
			"detach another");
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

	end_turn();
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
	end_turn();
	return is_drained;
}

const struct pin_plugin_file *pin_plugin_file(int index)
{
	return started() && index >= 0 && index < file_count ? &files[index] : NULL;
}

void pin_targets_forbid_files(void)
{
	are_files_loaded = true;
	file_count = 0;
}

bool pin_targets_may_join(const char *name)
{
	for (const struct pin_plugin_file *file = files; file < files + file_count; file++)
		if (file->state == PIN_FILE_LOADED && strcmp(name, file->name) == 0)
			return true;
	return !are_files_loaded;
}

void pin_targets_start_fork(enum pin_fork_phase phase)
{
	if (phase != PIN_FORK_CHILD)
		return;
	/* Whoever had the turn may have been half way into a driver. */
	if (pin_load(&turn))
		pin_targets_forbid_files();
	pin_store(&turn, has_turn);
	for (struct pin_plugin_file *file = files; file < files + file_count; file++) {
		if (file->state == PIN_FILE_ACTIVE || file->why.code == EINPROGRESS) {
			file->state = PIN_FILE_SKIPPED;
			pin_fail(&file->why, ENODEV, "its driver was started before the fork");
		}
	}
}
