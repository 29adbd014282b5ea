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

/* Returns once no other thread is loading a library or running its constructors. */
void pin_await_loader(void);

#endif
