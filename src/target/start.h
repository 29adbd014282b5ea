/* start.h - start the plugins, once, and choose the provider. */
#ifndef PIN_START_H
#define PIN_START_H

#include "target/loader.h"

enum pin_start_result {
	PIN_STARTED_BEFORE,
	PIN_STARTED_NOW,
	/* This thread is inside a plugin that is starting, or its patience ran out
	 * while another was.  Until then there is no provider. */
	PIN_STILL_STARTING,
	PIN_IN_CONFLICT
};

/* How long to wait for a start that another thread has begun.  Drivers can take many seconds, but
 * the plugin may also be waiting for this very thread. */
#define PIN_START_PATIENCE (30 * PIN_SECOND)

enum pin_start_result pin_targets_start(uint64_t patience, struct pin_error *conflict);
bool pin_targets_are_starting_here(void);

/* Why a plugin that should have worked is not in use, or NULL.  Call after starting. */
const struct pin_error *pin_targets_failure(void);

/* Joins the named plugin's driver, or with a null name every plugin's, if the program has
 * started it.  Returns whether it is worth asking again. */
bool pin_targets_join(const char *name);

/* For a forked child: the inherited drivers must not even be asked whether they run. */
void pin_targets_forbid_files(void);

/* For a forked child: whether pin_targets_join(name) could ever succeed. */
PIN_PRIVATE bool pin_targets_may_join(const char *name);

bool pin_targets_attach(const struct pin_plugin *descriptor, void *user_data,
			struct pin_error *error);

/* `drain` ends every use of the target.  If it fails, the target stays. */
bool pin_targets_detach(const char *name,
			bool (*drain)(const struct pin_target *, struct pin_error *),
			struct pin_error *error);

/* What became of each plugin file, or NULL past the last.  Call after starting. */
PIN_PRIVATE const struct pin_plugin_file *pin_plugin_file(int index);

void pin_targets_start_fork(enum pin_fork_phase phase);

#endif
