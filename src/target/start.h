/* start.h - start the plugin files, once, or join the drivers that already run. */
#ifndef PIN_START_H
#define PIN_START_H

#include "target/plugin-file.h"

enum pin_start_result {
	PIN_STARTED,
	/* This thread is inside a plugin file that is starting, or its patience ran out while
	 * another was, or while a constructor kept the loader. */
	PIN_STILL_STARTING,
	PIN_IN_CONFLICT
};

/* With `has_other_way`, it waits only briefly for a plugin that may be waiting for this thread. */
enum pin_start_result pin_targets_start(bool has_other_way, struct pin_error *conflict);
bool pin_targets_have_started(void);

/* Whether this thread is loading or starting a plugin. */
bool pin_targets_are_starting_here(void);

/* Why a plugin that should have worked is not in use, or NULL. */
const struct pin_error *pin_targets_failure(void);

/* Joins the named plugin's driver, or with a null name every plugin's, if the program has
 * started it.  Returns whether it is worth asking again. */
bool pin_targets_join(const char *name, bool may_wait);

/* Whether that plugin file has found no driver, no device, or a driver that has not been started.
 */
bool pin_targets_found_idle(const char *name);

/* For a forked child: the driver may have been started in the parent, and must not even be asked.
 * The name must last; NULL stands for all. */
void pin_targets_forbid(const char *name);

/* What became of each plugin file, or NULL past the last and before the start. */
const struct pin_plugin_file *pin_plugin_file(int index);

void pin_targets_start_fork(enum pin_fork_phase phase);

#endif
