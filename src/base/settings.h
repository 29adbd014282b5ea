/* settings.h - the PINALLOC_ variables, read once, on first use, and what pin_configure sets. */
#ifndef PIN_SETTINGS_H
#define PIN_SETTINGS_H

#include "base/error.h"
#include "base/lock.h"

#include <pinalloc.h>

#define PIN_SETTING_TEXT 4096

struct pin_size_setting {
	bool is_set;
	size_t bytes;
};

struct pin_decay_setting {
	bool is_off;
	bool is_timed; /* a thread sees to it */
	uint64_t nanoseconds;
};

/* A text that is not set is empty. */
struct pin_settings {
	bool strict;
	bool quiet;
	bool debug;
	bool stats;
	bool environment;
	bool threads;
	pin_method_t method; /* PIN_METHOD_NONE leaves it to the provider */
	struct pin_size_setting max;
	struct pin_size_setting cache_max;
	struct pin_size_setting min_size;
	struct pin_decay_setting decay;
	struct pin_size_setting main_pid;
	char rank[12]; /* in a parallel job */
	char plugins[PIN_SETTING_TEXT];
	char plugin_path[PIN_SETTING_TEXT];
	char allocator[PIN_SETTING_TEXT];
	char trace[PIN_SETTING_TEXT];
};

/* The first call may warn, so each entry point makes one before it takes a lock. */
PIN_PRIVATE const struct pin_settings *pin_settings(void);

/* Applies one variable, or leaves `settings` as it is and says what is wrong. */
bool pin_settings_apply(struct pin_settings *settings, const char *name, const char *value,
			struct pin_error *error);

/* Whether that has been called, or the program has configured anything. */
bool pin_settings_exist(void);

/* Some settings, and a bit for each that has been given. */
struct pin_changes {
	struct pin_settings values;
	uint32_t given;
};

/* What the process has done that some settings must precede. */
enum { PIN_PAST_READING = 1, PIN_PAST_LOADING = 2, PIN_PAST_DEFAULT_ALLOCATOR = 4 };

/* "name=value, name=value", into a zeroed record. */
bool pin_settings_parse(struct pin_changes *changes, const char *text, struct pin_error *error);

/* Keeps the record, which must be metadata, unless it fails or leaves `given` at 0. */
bool pin_settings_change(struct pin_changes *changes, unsigned int past, struct pin_error *error);

/* Whether this process descends from the program that the user started. */
bool pin_is_descendant(void);
void pin_settings_fork(enum pin_fork_phase phase);

#endif
