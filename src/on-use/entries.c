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

#ifdef __x86_64__
/* UCX hooks a function by moving its first 12 bytes elsewhere, and knows only a few instructions.
 * So each wrapper begins with a plain frame, which it takes down again.  It cannot begin with
 * endbr64, which Linux does not enforce for programs. */
#define ENTRANCE(name)                                                                          \
	__asm__(".pushsection .text\n .p2align 4\n .globl " #name ", wrap_" #name "\n"          \
		".hidden wrap_" #name "\n .type " #name ", %function\n" #name ":\n wrap_" #name \
		":\n .cfi_startproc\n push %rbp\n .cfi_def_cfa_offset 16\n"                     \
		".cfi_offset %rbp, -16\n mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"         \
		"sub $256, %rsp\n leave\n .cfi_def_cfa %rsp, 8\n jmp handle_" #name "\n"        \
		".cfi_endproc\n .size " #name ", . - " #name "\n .popsection");                 \
	__attribute__((visibility("hidden"))) entry_point wrap_##name;
#else
#define ENTRANCE(name)                                                          \
	static entry_point wrap_##name __attribute__((alias("handle_" #name))); \
	PIN_EXPORT entry_point name __attribute__((alias("handle_" #name)));
#endif

/* The table has the local name, which nobody can interpose. */
#define AS_WRAPPER(name, ...)                                                               \
	static __attribute__((used)) CUresult handle_##name(WORDS)                          \
	{                                                                                   \
		return dispatch(                                                            \
			&(struct call){ &entries[INDEX_OF_##name],                          \
					NULL,                                               \
					{ w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10 } }); \
	}                                                                                   \
	ENTRANCE(name)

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
	static const char *const families[] = { "cuMemcpy",      "cuMemset",      "cuPointer",
						"cuMemHost",     "cuMemPrefetch", "cuMemDiscard",
						"cuStreamBegin", "cuStreamEnd",   "cuStreamWait",
						"cuLaunch" };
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
