/* library.c - find a library beside libpinalloc.so, and name it in the environment. */
#include "tool/run/library.h"

#include "tool/command.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <pinalloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1) != 0)
		fail(STATUS_OUR_FAILURE, "cannot set %s: %s", name, strerror(errno));
}

static void put_first(const char *name, const char *entry)
{
	const char *others = getenv(name);
	char *list = others && *others ? format_text("%s:%s", entry, others) : NULL;

	set_variable(name, list ? list : entry);
	free(list);
}

/* The folder of the libpinalloc.so in use, wherever its tree has been moved. */
static void find_library_folder(char folder[PATH_MAX])
{
	Dl_info library;

	/* Unlike a function's address, the string cannot be a stub in this program. */
	if (!dladdr(pin_version(), &library) || !realpath(library.dli_fname, folder))
		fail(STATUS_OUR_FAILURE, "cannot tell where libpinalloc.so is");
	dirname(folder);
}

/* LD_PRELOAD splits at spaces and colons, and has no quoting. */
static void preload(const char *folder, const char *name, const char *path)
{
	if (!strpbrk(folder, " :")) {
		put_first("LD_PRELOAD", path);
	} else if (!strpbrk(folder, ":;")) {
		put_first("LD_LIBRARY_PATH", folder);
		put_first("LD_PRELOAD", name);
	} else {
		fail(STATUS_OUR_FAILURE,
		     "cannot preload %s: the loader splits paths at ':' and ';'", path);
	}
}

char *library_path(const char *name)
{
	char folder[PATH_MAX];

	find_library_folder(folder);
	return format_text("%s/%s", folder, name);
}

void preload_library(const char *name)
{
	char folder[PATH_MAX];
	char *path = library_path(name);

	if (access(path, R_OK) != 0)
		fail(STATUS_OUR_FAILURE, "cannot preload %s: %s", path, strerror(errno));
	find_library_folder(folder);
	preload(folder, name, path);
	free(path);
}
