/* entries.c - the exported wrappers, and their table. */
#include "on-use/entries.h"

#include "on-use/driver.h"

#include <string.h>

/* The test that takes out each wrapper in turn builds the library with its own. */
#ifndef IS_LEFT_OUT
#define IS_LEFT_OUT(entry) false
#else
bool IS_LEFT_OUT(const struct entry *entry);
#endif

static PIN_NOINLINE CUresult dispatch(struct call *call)
{
	const struct driver *driver = find_driver();

	call->next = driver ? driver->next[call->entry - entries] : find_other(call->entry->name);
	if (!call->next)
		return driver ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_NOT_INITIALIZED;
	return driver && !IS_LEFT_OUT(call->entry) ? call->entry->handle(call) : forward(call);
}

/* The table has the local name, which nobody can interpose. */
#define AS_WRAPPER(name, ...)                                                              \
	static CUresult wrap_##name(WORDS)                                                 \
	{                                                                                  \
		return dispatch(&(struct call){ &entries[INDEX_OF_##name],                 \
						NULL,                                      \
						{ w0, w1, w2, w3, w4, w5, w6, w7, w8 } }); \
	}                                                                                  \
	PIN_EXPORT entry_point name __attribute__((alias("wrap_" #name)));

ENTRIES(AS_WRAPPER)

#define AS_ROW(name, handler, roles, is_per_thread) \
	{ #name, wrap_##name, on_##handler, roles, is_per_thread },

const struct entry entries[ENTRY_COUNT] = { ENTRIES(AS_ROW) };

const struct entry *find_entry(const char *name)
{
	for (const struct entry *entry = entries; entry < entries + ENTRY_COUNT; entry++)
		if (strcmp(entry->name, name) == 0)
			return entry;
	return NULL;
}

static bool begins_with(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

bool is_of_concern(const char *name)
{
	static const char *const families[] = { "cuMemcpy",  "cuMemset",      "cuPointer",
						"cuMemHost", "cuMemPrefetch", "cuMemDiscard" };
	size_t bare = strcspn(name, "_");

	/* A copy between two arrays names no address. */
	if (!begins_with(name, "cu") || begins_with(name, "cuMemcpyAtoA"))
		return false;
	for (size_t i = 0; i < PIN_COUNT_OF(families); i++)
		if (begins_with(name, families[i]))
			return true;
	for (const struct entry *entry = entries; entry < entries + ENTRY_COUNT; entry++)
		if (strcspn(entry->name, "_") == bare && strncmp(entry->name, name, bare) == 0)
			return true;
	return false;
}
