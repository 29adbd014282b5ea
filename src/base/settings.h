/* settings.h - the PINALLOC_ variables, read once, on first use, and what pin_configure sets. */
#ifndef PIN_SETTINGS_H
#define PIN_SETTINGS_H

#include "base/error.h"
#include "base/lock.h"

#include <pinalloc.h>

#define PIN_SETTING_TEXT 4096

struct pin_size_setting {
	atomic_bool is_set; /* stored last, and never cleared */
	_Atomic size_t bytes;
};

struct pin_decay_setting {
	bool is_off;
	bool is_timed; /* a thread sees to it */
	uint64_t nanoseconds;
};

/* pin_configure may change the atomic members at any time, and the texts until they are fixed.  A
 * text that is not set is empty. */
struct pin_settings {
	atomic_bool strict;
	atomic_bool quiet;
	atomic_bool debug;
	atomic_bool stats;
	atomic_bool environment;
	atomic_bool threads;
	atomic_bool has_no_plugins;  /* `plugins` is "none" */
	_Atomic pin_method_t method; /* PIN_METHOD_NONE leaves it to the provider */
	struct pin_size_setting max;
	struct pin_size_setting cache_max;
	struct pin_size_setting min_size;
	struct pin_decay_setting decay;
	struct pin_size_setting main_pid;
	atomic_bool torch; /* only checked here; the Python package acts on it */
	char rank[12];     /* in a parallel job */
	char plugins[PIN_SETTING_TEXT];
	char plugin_path[PIN_SETTING_TEXT];
	char allocator[PIN_SETTING_TEXT];
	char trace[PIN_SETTING_TEXT];
};

/* The first call may warn, so each entry point makes one before it takes a lock. */
PIN_PRIVATE const struct pin_settings *pin_settings(void);

/* The same with no warning and no file opened, for the code that writes warnings and the trace. */
const struct pin_settings *pin_settings_quietly(void);

/* Calls `complain` for each variable that is wrong.  For one thread, after the reading. */
typedef void pin_complaint(const struct pin_error *error);
void pin_settings_find_faults(pin_complaint *complain);

/* Applies one variable, or leaves `settings` as it is and says what is wrong. */
bool pin_settings_apply(struct pin_settings *settings, const char *name, const char *value,
			struct pin_error *error);

/* Whether the variables have been read, or the program has configured anything. */
bool pin_settings_exist(void);

/* Some settings, and a bit for each that has been given. */
struct pin_changes {
	struct pin_settings values;
	uint32_t given;
};

/* What the process has done that some settings must precede. */
enum { PIN_PAST_READING = 1, PIN_PAST_LOADING = 2, PIN_PAST_DEFAULT_ALLOCATOR = 4 };

/* After this, pin_configure refuses to change the settings that must precede the event.  The second
 * is for whoever is about to read one of those texts. */
void pin_settings_note_past(unsigned int event);
const struct pin_settings *pin_settings_fix(unsigned int event);

/* "name=value, name=value", into a zeroed record. */
bool pin_settings_parse(struct pin_changes *changes, const char *text, struct pin_error *error);

/* Makes all the changes, or none. */
bool pin_settings_change(const struct pin_changes *changes, struct pin_error *error);

/* Whether this process descends from the program that the user started. */
bool pin_is_descendant(void);
void pin_settings_fork(enum pin_fork_phase phase);

#endif
