/* library.c - load a driver and look up its functions. */
#include "common.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

static int is_file_of(struct dl_phdr_info *module, size_t size, void *path)
{
	const char *soname = basename(path);

	(void)size;
	return strncmp(basename(module->dlpi_name), soname, strcspn(soname, ".") + 1) == 0;
}

int plugin_load_driver(const struct pin_host *host, const char *soname, bool is_joining,
		       const struct plugin_symbol *symbols, size_t count, void *table)
{
	/* Unlike dlopen, this does not wait for a constructor, which may be waiting for us. */
	if (is_joining && !dl_iterate_phdr(is_file_of, (void *)soname))
		return EAGAIN;
	void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL | (is_joining ? RTLD_NOLOAD : 0));

	if (!library) {
		/* Reading the error also keeps it from the program's own dlerror(). */
		const char *reason = dlerror();

		return is_joining ? EAGAIN : host->fail(ENODEV, "%s", reason ? reason : soname);
	}
	for (size_t i = 0; i < count; i++) {
		void *function = dlsym(library, symbols[i].name);

		if (!function) {
			dlerror();
			if (!symbols[i].is_optional)
				return host->fail(ENODEV, "%s is too old: it lacks %s", soname,
						  symbols[i].name);
		}
		memcpy((char *)table + symbols[i].offset, &function, sizeof(function));
	}
	return 0;
}
