/* start.c - start the plugin files, once, or join the drivers that already run. */
#include "target/start.h"

#include "base/diag.h"
#include "base/text.h"
#include "target/call.h"
#include "target/provider.h"

#include <errno.h>

/* Written during a turn.  Once `is_started`, only a file that has yet to join changes. */
static atomic_bool is_started;
static atomic_bool has_latecomers; /* the start has left some to join */
static struct pin_plugin_file files[PIN_MAX_PLUGINS];
static int file_count;
static bool are_files_loaded;
static struct pin_error conflict;
static _Atomic(const struct pin_error *) failure;
static const char *forbidden[PIN_MAX_PLUGINS]; /* names, for files that are loaded after a fork */

bool pin_targets_have_started(void)
{
	/* Acquire, paired with the release in start_all(): publishes its results. */
	return atomic_load_explicit(&is_started, memory_order_acquire);
}

static bool is_named(const struct pin_plugin_file *file, const char *name)
{
	return pin_slice_is(pin_slice_of(name), file->name);
}

static void report_broken(struct pin_plugin_file *file)
{
	file->state = PIN_FILE_BROKEN;
	file->why.cause = PIN_CAUSE_DRIVER;
	/* Release, paired with pin_targets_failure(): publishes the text. */
	atomic_store_explicit(&failure, &file->why, memory_order_release);
	pin_downgrade_again(PIN_CAUSE_DRIVER);
	pin_warn("%s", file->why.text);
}

static void disinherit(struct pin_plugin_file *file)
{
	file->state = PIN_FILE_SKIPPED;
	pin_fail(&file->why, ENODEV, "its driver may have been started before the fork");
}

static void disinherit_forbidden(void)
{
	for (struct pin_plugin_file *file = files; file < files + file_count; file++)
		for (int i = 0; i < PIN_MAX_PLUGINS && forbidden[i]; i++)
			if (file->state == PIN_FILE_LOADED && is_named(file, forbidden[i]))
				disinherit(file);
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
			    !is_named(earlier, file->name))
				continue;
			file->state = PIN_FILE_CONFLICT;
			pin_fail(&file->why, EINVAL,
				 "two plugins are named %s, %s and %s; keep one of them in "
				 "PINALLOC_PLUGINS",
				 file->name, earlier->path, file->path);
		}
	}
	disinherit_forbidden();
}

static void yield_to_attached(struct pin_plugin_file *file)
{
	if (file->state != PIN_FILE_LOADED || !pin_target_exists(file->name))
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
	if (pin_target_add(&file->target, PIN_FILE_RANK + (int)(file - files), &file->why)) {
		file->state = PIN_FILE_ACTIVE;
		pin_debug("plugin %s: using %d device(s)", file->name,
			  file->target.offer.device_count);
		return;
	}
	pin_call_stop(&file->target);
	note_outcome(file, false);
}

static void start_file(struct pin_plugin_file *file)
{
	bool has_started = pin_turn_start_plugin(&file->target, &file->why);

	if (!has_started && file->why.code == EAGAIN && file->target.ops.join)
		pin_store(&has_latecomers, true);
	else
		note_outcome(file, has_started);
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
			start_file(file);
		if (file->state == PIN_FILE_SKIPPED || file->state == PIN_FILE_LOADED)
			pin_debug("plugin %s: skipped: %s", file->name, file->why.text);
		if ((file->state == PIN_FILE_STARTED || file->state == PIN_FILE_ACTIVE) &&
		    !pin_provider_consider(&file->target, provider, &conflict)) {
			if (file->state == PIN_FILE_STARTED)
				pin_call_stop(&file->target);
			file->state = PIN_FILE_CONFLICT;
			file->why = conflict;
			return false;
		}
	}
	return true;
}

static void start_all(void)
{
	const struct pin_target *provider = NULL;

	load_files();
	bool agree = pin_provider_consider_attached(&provider, &conflict) && start_files(&provider);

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
	if (agree) {
		pin_provider_appoint();
	} else {
		conflict.code = EINVAL;
		pin_store(&has_latecomers, false);
	}
	atomic_store_explicit(&is_started, true, memory_order_release);
}

enum pin_start_result pin_targets_start(uint64_t patience, struct pin_error *error)
{
	enum pin_start_result result = PIN_STARTED_BEFORE;

	if (!pin_targets_have_started()) {
		if (!pin_turn_await(patience))
			return PIN_STILL_STARTING;
		if (!pin_targets_have_started()) {
			start_all();
			result = PIN_STARTED_NOW;
		}
		pin_turn_end();
	}
	if (conflict.code == 0)
		return result;
	*error = conflict;
	return PIN_IN_CONFLICT;
}

bool pin_targets_are_starting_here(void)
{
	return pin_turn_is_ours() && !pin_targets_have_started();
}

const struct pin_error *pin_targets_failure(void)
{
	return pin_targets_have_started() ? atomic_load_explicit(&failure, memory_order_acquire)
					  : NULL;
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

static bool may_any_join(void)
{
	return !pin_targets_have_started() || pin_load(&has_latecomers);
}

bool pin_targets_join(const char *name, uint64_t deadline)
{
	bool is_awaited = false;

	if (!may_any_join())
		return false;
	if (!pin_turn_take(deadline))
		return true;
	load_files();
	for (struct pin_plugin_file *file = files; may_any_join() && file < files + file_count;
	     file++)
		if (file->state == PIN_FILE_LOADED && (!name || is_named(file, name)) &&
		    !pin_target_exists(file->name))
			is_awaited |= !join(file);
	if (!name && !is_awaited)
		pin_store(&has_latecomers, false);
	pin_turn_end();
	return is_awaited;
}

const struct pin_plugin_file *pin_plugin_file(int index)
{
	return pin_targets_have_started() && index >= 0 && index < file_count ? &files[index]
									      : NULL;
}

void pin_targets_forbid_files(void)
{
	are_files_loaded = true;
	file_count = 0;
}

void pin_targets_forbid(const char *name)
{
	for (int i = 0; i < PIN_MAX_PLUGINS; i++) {
		if (!forbidden[i] || forbidden[i] == name) {
			forbidden[i] = name;
			break;
		}
	}
	disinherit_forbidden();
}

bool pin_targets_may_join(const char *name)
{
	for (const struct pin_plugin_file *file = files; file < files + file_count; file++)
		if (file->state == PIN_FILE_LOADED && is_named(file, name))
			return may_any_join();
	return !are_files_loaded;
}

void pin_targets_start_fork(enum pin_fork_phase phase)
{
	if (phase != PIN_FORK_CHILD)
		return;
	/* Whoever had the turn may have been half way into a driver. */
	if (pin_turn_reset_in_child())
		pin_targets_forbid_files();
	/* A latecomer may rest on a driver that has been started. */
	pin_store(&has_latecomers, false);
	for (struct pin_plugin_file *file = files; file < files + file_count; file++)
		if (file->state == PIN_FILE_ACTIVE || file->why.code == EINPROGRESS)
			disinherit(file);
}
