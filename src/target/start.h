/* start.h - start the plugins, once. */
#ifndef PIN_START_H
#define PIN_START_H

#include "target/loader.h"
#include "target/turn.h"

enum pin_start_result {
	PIN_STARTED_BEFORE,
	PIN_STARTED_NOW,
	/* This thread is inside a plugin that is starting, or its patience ran out
	 * while another was.  Until then there is no provider. */
	PIN_STILL_STARTING,
	PIN_IN_CONFLICT
};

enum pin_start_result pin_targets_start(uint64_t patience, struct pin_error *conflict);
bool pin_targets_have_started(void);
bool pin_targets_are_starting_here(void);

/* Why a plugin that should have worked is not in use, or NULL.  Call after starting. */
const struct pin_error *pin_targets_failure(void);

/* Joins the named plugin's driver, or with a null name every plugin's, if the program has
 * started it.  Waits for the turn until `deadline`.  Returns whether it is worth asking again. */
bool pin_targets_join(const char *name, uint64_t deadline);

/* For a forked child: the inherited drivers must not even be asked whether they run.  The name
 * must last. */
void pin_targets_forbid_files(void);
PIN_PRIVATE void pin_targets_forbid(const char *name);

/* For a forked child: whether that plugin could ever join, unless it is forbidden. */
PIN_PRIVATE bool pin_targets_may_join(const char *name);

/* What became of each plugin file, or NULL past the last.  Call after starting. */
PIN_PRIVATE const struct pin_plugin_file *pin_plugin_file(int index);

void pin_targets_start_fork(enum pin_fork_phase phase);

#endif
