/* common.h - what the shipped plugins share.  Each links a hidden copy. */
#ifndef PLUGIN_COMMON_H
#define PLUGIN_COMMON_H

#include "base/mutex.h"

#include <pinalloc-plugin.h>
#include <stdbool.h>

/* One slot in a plugin's table of driver functions. */
struct plugin_symbol {
	const char *name;
	size_t offset;
	bool is_optional; /* then left NULL when the driver lacks it */
};

/* Fills `table` from the library `soname`.  Returns 0, or ENODEV through
 * host->fail().  When joining it loads nothing, and gives EAGAIN until the
 * program has loaded the library.
 *
 * The library is never closed: drivers leave threads and exit handlers behind. */
int plugin_load_driver(const struct pin_host *host, const char *soname, bool is_joining,
		       const struct plugin_symbol *symbols, size_t count, void *table);

/* The start of a file as a string.  False if nothing could be read. */
bool plugin_read_file(const char *path, char *text, size_t size);

/* The NUMA node of the PCI device "domain:bus:device.function", in hex of
 * either case, or -1. */
int plugin_pci_node(const char *address);

/* Calls table.function with the parenthesised `arguments`, counted and traced.
 * The format and values that follow are evaluated after the call. */
#define PLUGIN_CALL(host, plugin, table, function, arguments, ...)                    \
	({                                                                            \
		uint64_t call_began = (host)->call_begin();                           \
		__auto_type call_result = (table).function arguments;                 \
		(host)->call_end(call_began, plugin, #function, (int64_t)call_result, \
				 __VA_ARGS__);                                        \
		call_result;                                                          \
	})

#endif
