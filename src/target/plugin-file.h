/* plugin-file.h - find and load the plugin files that PINALLOC_PLUGINS names. */
#ifndef PIN_PLUGIN_FILE_H
#define PIN_PLUGIN_FILE_H

#include "target/target.h"

#define PIN_PATH_SIZE 1024

enum pin_file_state {
	PIN_FILE_LOADED,  /* its driver has not been started */
	PIN_FILE_STARTED, /* but is not in the table yet */
	PIN_FILE_ACTIVE,
	PIN_FILE_SKIPPED, /* nothing is wrong: no driver, no device, not installed */
	PIN_FILE_BROKEN,
	PIN_FILE_CONFLICT
};

struct pin_plugin_file {
	enum pin_file_state state;
	char name[PIN_NAME_SIZE]; /* the descriptor's, or else as asked for */
	char path[PIN_PATH_SIZE];
	struct pin_target target;
	struct pin_error why; /* when skipped, broken or in conflict */
};

/* Whether the user chose the plugins, or left that to us. */
bool pin_plugins_are_named(void);

/* Fills in a zeroed `file` for one entry of the list.  False past the last, with a complaint in
 * file->why if the list is too long. */
bool pin_load_plugin(int index, struct pin_plugin_file *file);

/* Whether the list has that entry. */
bool pin_plugin_is_listed(int index);

/* What can be told of a plugin's driver without loading the plugin. */
enum pin_presence { PIN_DRIVER_IS_UNKNOWN, PIN_DRIVER_IS_ABSENT, PIN_DRIVER_IS_LOADED };

enum pin_presence pin_driver_presence(const char *plugin);

#endif
