/* plugin-file.c - find and load plugin files.  They are never unloaded. */
#include "target/plugin-file.h"

#include "base/settings.h"
#include "base/text.h"
#include "base/wait.h"
#include "target/call.h"
#include "target/loader.h"

#include <ctype.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool pin_plugins_are_named(void)
{
	return pin_settings_fix(PIN_PAST_LOADING)->plugins[0] != '\0';
}

/* The loader's record of the folder stays right when the program changes its own. */
static bool find_own_folder(char folder[PATH_MAX])
{
#ifdef __GLIBC__
	struct link_map *self;
	Dl_info unused;

	return dladdr1(PIN_DEFAULT_PLUGINS, &unused, (void **)&self, RTLD_DL_LINKMAP) &&
	       self->l_name[0] != '\0' && dlinfo(self, RTLD_DI_ORIGIN, folder) == 0;
#else
	Dl_info self;

	return dladdr(PIN_DEFAULT_PLUGINS, &self) && realpath(self.dli_fname, folder) &&
	       dirname(folder);
#endif
}

static bool is_in_folder(struct pin_plugin_file *file, struct pin_slice folder, const char *below)
{
	int length = snprintf(file->path, sizeof(file->path), "%.*s%s/pinalloc-%s.so",
			      PIN_SLICE(folder), below, file->name);

	return folder.length > 0 && length < PIN_PATH_SIZE && access(file->path, F_OK) == 0;
}

/* Without a match, the path is the last one tried. */
static bool find_by_name(struct pin_plugin_file *file)
{
	struct pin_slice folders = pin_slice_of(pin_settings_fix(PIN_PAST_LOADING)->plugin_path);
	char own_folder[PATH_MAX];

	for (char *letter = file->name; *letter; letter++)
		*letter = (char)(isascii(*letter) && isupper(*letter) ? *letter | ' ' : *letter);
	if (folders.length == 0)
		return (find_own_folder(own_folder) &&
			is_in_folder(file, pin_slice_of(own_folder), "/pinalloc")) ||
		       is_in_folder(file, pin_slice_of(PIN_PLUGIN_DIR), "");
	while (folders.length > 0)
		if (is_in_folder(file, pin_slice_take(&folders, ':'), ""))
			return true;
	return false;
}

static bool open_descriptor(struct pin_plugin_file *file)
{
	void *library = dlopen(file->path, RTLD_NOW | RTLD_LOCAL);
	const struct pin_plugin *descriptor = library ? dlsym(library, PIN_PLUGIN_SYMBOL) : NULL;

	if (!descriptor)
		pin_fail(&file->why, ENOENT, "%s", dlerror() ?: "its descriptor is null");
	else if (pin_copy_descriptor(&file->target.ops, descriptor, &file->why))
		return true;
	if (library)
		dlclose(library);
	return false;
}

static enum pin_file_state load(struct pin_plugin_file *file, struct pin_slice entry)
{
	snprintf(file->name, sizeof(file->name), "%.*s", PIN_SLICE(entry));
	if (memchr(entry.start, '/', entry.length)) {
		snprintf(file->path, sizeof(file->path), "%.*s", PIN_SLICE(entry));
	} else if (!find_by_name(file) && !pin_plugins_are_named()) {
		pin_fail(&file->why, ENOENT, "it is not installed");
		return PIN_FILE_SKIPPED;
	}
	if (open_descriptor(file)) {
		snprintf(file->name, sizeof(file->name), "%s", file->target.ops.name);
		return PIN_FILE_LOADED;
	}
	if (file->why.code == ENOEXEC && pin_plugins_are_named()) {
		pin_explain(&file->why,
			    "cannot use plugin %s "
			    "(rebuild it, or take it out of PINALLOC_PLUGINS): ",
			    file->path);
		return PIN_FILE_CONFLICT;
	}
	pin_explain(&file->why, "cannot load plugin %.*s: ", PIN_SLICE(entry));
	return PIN_FILE_BROKEN;
}

/* Empty past the last. */
static struct pin_slice find_entry(int index)
{
	struct pin_slice list = pin_slice_of(pin_plugins_are_named() ? pin_settings()->plugins
								     : PIN_DEFAULT_PLUGINS);

	while (list.length > 0) {
		struct pin_slice entry = pin_slice_take(&list, ',');

		if (entry.length > 0 && !pin_slice_is(entry, "none") && index-- == 0)
			return entry;
	}
	return list;
}

bool pin_plugin_is_listed(int index)
{
	return find_entry(index).length > 0;
}

bool pin_load_plugin(int index, struct pin_plugin_file *file)
{
	struct pin_slice entry = find_entry(index);
	PIN_UNCANCELLABLE;

	if (entry.length == 0)
		return false;
	if (index == PIN_MAX_PLUGINS)
		return pin_fail(&file->why, E2BIG,
				"PINALLOC_PLUGINS names more than %d plugins; "
				"ignoring \"%.*s\" and the rest",
				PIN_MAX_PLUGINS, PIN_SLICE(entry));
	file->state = load(file, entry);
	return true;
}

enum pin_presence pin_driver_presence(const char *plugin)
{
	struct pin_slice plugins = pin_slice_of(PIN_DEFAULT_PLUGINS);
	struct pin_slice drivers = pin_slice_of(PIN_DEFAULT_DRIVERS);

	while (plugins.length > 0) {
		struct pin_slice driver = pin_slice_take(&drivers, ',');

		if (pin_slice_is(pin_slice_take(&plugins, ','), plugin))
			return pin_is_library_loaded(driver) ? PIN_DRIVER_IS_LOADED
							     : PIN_DRIVER_IS_ABSENT;
	}
	return PIN_DRIVER_IS_UNKNOWN;
}
