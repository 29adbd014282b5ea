/* start.c - start the plugin files, once, or join the drivers that already run.
 *
 * A thread may ask for memory from a constructor, under the loader's lock, while another is
 * starting the plugins.  So the start is a row of small steps, and whoever gets the turn takes the
 * next.  Files are loaded outside the turn.  Plugins load their drivers inside it, so a thread
 * lets any constructor finish before it takes the turn, and that constructor can take it instead.
 * A constructor that does not finish counts as a plugin that is still starting. */
#include "target/start.h"

#include "base/diag.h"
#include "base/text.h"
#include "base/wait.h"
#include "target/call.h"
#include "target/conflict.h"
#include "target/loader.h"
#include "target/runtime.h"

static struct pin_turn turn = { .rank = PIN_RANK_START };
static atomic_bool may_call_back; /* the plugin that is starting */
static PIN_TLS bool is_loading;

/* Once `is_started`, only a file that has yet to join changes. */
static struct pin_plugin_file files[PIN_MAX_PLUGINS] PIN_GUARDED_BY(turn);
static int files_tried PIN_GUARDED_BY(turn);
static _Atomic int file_count;
static atomic_bool are_files_loaded;
static atomic_bool is_started;
static atomic_bool has_latecomers; /* the start has left some to join */
static struct pin_error conflict PIN_GUARDED_BY(turn);
static _Atomic(const struct pin_error *) failure;

/* Names, for files that are loaded after a fork. */
static const char *forbidden[PIN_MAX_PLUGINS] PIN_GUARDED_BY(turn);

#define for_each_file(file)                                                                   \
	for (struct pin_plugin_file * (file) = files; (file) < files + pin_load(&file_count); \
	     (file)++)

bool pin_targets_have_started(void)
{
	/* Acquire, paired with the release in finish(): publishes its results. */
	return atomic_load_explicit(&is_started, memory_order_acquire);
}

bool pin_targets_are_starting_here(void)
{
	return is_loading || pin_is_inside_plugin();
}

const struct pin_error *pin_targets_failure(void)
{
	return pin_targets_have_started() ? atomic_load_explicit(&failure, memory_order_acquire)
					  : NULL;
}

/* With no plugin file, nothing is loaded.  A thread that may not wait goes ahead. */
static bool await_loader(uint64_t patience)
{
	return !pin_plugin_is_listed(0) || !pin_may_wait_for(PIN_RANK_LOADER) ||
	       pin_await_loader(patience);
}

static bool take_turn(uint64_t patience) PIN_ACQUIRES_IF_TRUE(turn)
{
	uint64_t last_chance = pin_now() + PIN_WAIT_FOR_START;

	if (is_loading || patience == 0 || !pin_may_wait_for(PIN_RANK_START))
		return !is_loading && pin_turn_take(&turn, 0);
	while (await_loader(patience)) {
		if (pin_turn_take(&turn, 0))
			return true;
		if (!pin_wait_while(&turn.is_taken, 1, pin_now() + patience) &&
		    (pin_load(&may_call_back) || pin_now() >= last_chance))
			break;
	}
	return false;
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
	pin_count_downgrade(PIN_CAUSE_DRIVER);
	pin_warn("%s", file->why.text);
}

static void disinherit(struct pin_plugin_file *file)
{
	file->state = PIN_FILE_SKIPPED;
	pin_fail(&file->why, ENODEV, "its driver may have been started before the fork");
}

static void disinherit_forbidden(void) PIN_REQUIRES(turn)
{
	for_each_file(file)
		for (int i = 0; i < PIN_MAX_PLUGINS && forbidden[i]; i++)
			if (file->state == PIN_FILE_LOADED && is_named(file, forbidden[i]))
				disinherit(file);
}

static void enter_file(const struct pin_plugin_file *loaded) PIN_REQUIRES(turn)
{
	struct pin_plugin_file *file = &files[pin_load(&file_count)];

	*file = *loaded;
	for_each_file(earlier) {
		if (file->state != PIN_FILE_LOADED || earlier->state != PIN_FILE_LOADED ||
		    !is_named(earlier, file->name))
			continue;
		file->state = PIN_FILE_CONFLICT;
		pin_fail(
			&file->why, EINVAL,
			"two plugins are named %s, %s and %s; keep one of them in PINALLOC_PLUGINS",
			file->name, earlier->path, file->path);
	}
	pin_add(&file_count, 1);
	disinherit_forbidden();
	if (file->state == PIN_FILE_BROKEN)
		report_broken(file);
}

/* Threads that race each load the next file, and the first to have the turn enters it. */
static PIN_NOINLINE bool load_files(uint64_t patience)
{
	while (!pin_load(&are_files_loaded)) {
		struct pin_plugin_file file = { 0 };
		int index = pin_load(&file_count);

		if (is_loading || pin_holds_rank(PIN_RANK_START) || !await_loader(patience))
			return false;
		is_loading = true;
		bool exists = pin_load_plugin(index, &file);

		is_loading = false;
		if (!take_turn(patience))
			return false;
		if (index == pin_load(&file_count) && exists)
			enter_file(&file);
		else if (!exists && !atomic_exchange(&are_files_loaded, true) && file.why.code)
			pin_warn("%s", file.why.text);
		pin_turn_end(&turn);
	}
	return true;
}

static void note_failure(struct pin_plugin_file *file)
{
	file->state = PIN_FILE_SKIPPED;
	if (file->why.code == ENODEV)
		return;
	pin_explain(&file->why, "plugin %s failed to start: ", file->name);
	report_broken(file);
}

/* Returns false if the file is to be asked again. */
static bool bring_up(struct pin_plugin_file *file, bool is_joining)
{
	pin_store(&may_call_back, !(file->target.ops.flags & PIN_PLUGIN_SELF_CONTAINED));
	bool is_up = pin_call_start(&file->target, is_joining, &file->why);

	pin_store(&may_call_back, false);
	if (is_up)
		file->state = PIN_FILE_STARTED;
	else if (is_joining ? file->why.code == EAGAIN || file->why.code == EINPROGRESS
			    : file->why.code == EAGAIN && file->target.ops.join)
		return false;
	else
		note_failure(file);
	return true;
}

static void activate(struct pin_plugin_file *file) PIN_REQUIRES(turn)
{
	const struct pin_target *target = pin_target_reserve(
		&file->target, PIN_PLACE_FILES + (int)(file - files), &file->why);

	if (!target) {
		pin_call_stop(&file->target);
		note_failure(file);
		return;
	}
	pin_target_activate(target);
	file->state = PIN_FILE_ACTIVE;
	pin_debug("plugin %s: using %d device(s)", file->name, target->offer.device_count);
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

/* Among the plugins that have got this far. */
static bool find_conflict(void) PIN_REQUIRES(turn)
{
	struct pin_target provider = { 0 };
	int order[PIN_MAX_PLUGINS];
	bool agree = true;

	for (int i = 0, count = pin_target_order(order); agree && i < count; i++) {
		const struct pin_target *target = pin_target_get(order[i]);

		if (!target)
			continue;
		agree = !target->is_attached || pin_provider_consider(target, &provider, &conflict);
		pin_target_put(target, PIN_USE_CALL);
	}
	for_each_file(file) {
		yield_to_attached(file);
		if (agree && (file->state == PIN_FILE_STARTED || file->state == PIN_FILE_ACTIVE) &&
		    !pin_provider_consider(&file->target, &provider, &file->why)) {
			if (file->state == PIN_FILE_STARTED)
				pin_call_stop(&file->target);
			file->state = PIN_FILE_CONFLICT;
		}
		if (agree && file->state == PIN_FILE_CONFLICT) {
			conflict = file->why;
			agree = false;
		}
	}
	if (agree && files_tried == pin_load(&file_count))
		pin_debug("the provider is %s", provider.ops.name ?: "none; using mlock");
	return !agree;
}

/* No file gets a region until all are known to agree. */
static void finish(bool agree) PIN_REQUIRES(turn)
{
	for_each_file(file) {
		if (file->state == PIN_FILE_STARTED && agree) {
			activate(file);
		} else if (file->state == PIN_FILE_STARTED) {
			pin_call_stop(&file->target);
			file->state = PIN_FILE_SKIPPED;
			pin_fail(&file->why, EINVAL, "it was stopped because of the conflict");
		}
		if (file->state == PIN_FILE_LOADED && agree)
			pin_store(&has_latecomers, true);
	}
	conflict.code = agree ? 0 : EINVAL;
	atomic_store_explicit(&is_started, true, memory_order_release);
}

static void take_step(void) PIN_REQUIRES(turn)
{
	bool agree = !find_conflict();

	if (!agree || files_tried == pin_load(&file_count)) {
		finish(agree);
		return;
	}
	struct pin_plugin_file *file = &files[files_tried++];

	if (file->state == PIN_FILE_LOADED)
		bring_up(file, pin_runtime_is(is_disabled));
	if (file->state == PIN_FILE_SKIPPED || file->state == PIN_FILE_LOADED)
		pin_debug("plugin %s: skipped: %s", file->name, file->why.text);
}

/* Unchecked: this no longer changes once `is_started`. */
static const struct pin_error *find_final_conflict(void) PIN_UNCHECKED
{
	pin_assert(pin_targets_have_started());
	return conflict.code ? &conflict : NULL;
}

enum pin_start_result pin_targets_start(bool has_other_way, struct pin_error *error)
{
	uint64_t patience = has_other_way ? PIN_WAIT_FOR_CALLING_PLUGIN : PIN_WAIT_FOR_START;

	while (!pin_targets_have_started()) {
		if (!load_files(patience) || !take_turn(patience))
			return PIN_STILL_STARTING;
		if (!pin_targets_have_started())
			take_step();
		pin_turn_end(&turn);
	}
	if (!find_final_conflict())
		return PIN_STARTED;
	*error = *find_final_conflict();
	return PIN_IN_CONFLICT;
}

static bool may_any_join(void)
{
	return !pin_targets_have_started() || pin_load(&has_latecomers);
}

bool pin_targets_join(const char *name, bool may_wait)
{
	uint64_t patience = may_wait ? PIN_WAIT_FOR_START : 0;
	bool is_awaited = false;

	if (!may_any_join())
		return false;
	if (!load_files(patience) || !take_turn(patience))
		return true;
	for_each_file(file) {
		if (may_any_join() && file->state == PIN_FILE_LOADED &&
		    (!name || is_named(file, name)) && !pin_target_exists(file->name)) {
			is_awaited |= !bring_up(file, true);
			if (file->state == PIN_FILE_STARTED)
				activate(file);
		}
	}
	if (!name && !is_awaited)
		pin_store(&has_latecomers, false);
	pin_turn_end(&turn);
	return is_awaited;
}

bool pin_targets_found_idle(const char *name)
{
	bool is_idle = false;

	if (!pin_turn_take(&turn, pin_now() + PIN_WAIT_FOR_CALLING_PLUGIN))
		return false;
	for_each_file(file) {
		if (!is_named(file, name))
			continue;
		is_idle = file->state == PIN_FILE_SKIPPED
				  ? file->why.code == ENODEV
				  : file->state == PIN_FILE_LOADED && file->target.ops.join &&
					    file->why.code == EAGAIN;
		break;
	}
	pin_turn_end(&turn);
	return is_idle;
}

/* Unchecked: it is for the command, whose one thread has seen the start end. */
const struct pin_plugin_file *pin_plugin_file(int index) PIN_UNCHECKED
{
	return pin_targets_have_started() && index < pin_load(&file_count) ? &files[index] : NULL;
}

/* These two are unchecked, as they run in a forked child, which has no other thread. */
void pin_targets_forbid(const char *name) PIN_UNCHECKED
{
	int index = 0;

	while (index < PIN_MAX_PLUGINS - 1 && forbidden[index] && forbidden[index] != name)
		index++;
	if (name) {
		forbidden[index] = name;
		disinherit_forbidden();
	} else {
		pin_store(&are_files_loaded, true);
		pin_store(&file_count, files_tried = 0);
	}
}

void pin_targets_start_fork(enum pin_fork_phase phase) PIN_UNCHECKED
{
	if (phase != PIN_FORK_CHILD)
		return;
	pin_loader_reset_in_child();
	/* Whoever had the turn, or was between two steps, may have been half way into a driver. */
	if (atomic_exchange(&turn.is_taken, pin_holds_rank(PIN_RANK_START)) ||
	    (files_tried > 0 && !pin_targets_have_started()))
		pin_targets_forbid(NULL);
	/* A latecomer may rest on a driver that has been started. */
	pin_store(&has_latecomers, false);
	for_each_file(file)
		if (file->state == PIN_FILE_ACTIVE || file->why.code == EINPROGRESS)
			disinherit(file);
}
