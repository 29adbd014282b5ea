/* entries.h - a call of the program's on its way to the driver.
 *
 * Every parameter of every entry point is an integer, a pointer or a struct of two ints, and so
 * takes one register or stack slot.  One wrapper that passes on MOST_WORDS words therefore fits
 * them all: those that the caller did not pass are never looked at, by us or by the driver. */
#ifndef PIN_ON_USE_ENTRIES_H
#define PIN_ON_USE_ENTRIES_H

#include "../../plugins/cuda/abi.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/wait.h"
#include "malloc/use.h"
#include "on-use/table.h"

enum { MOST_WORDS = 11 };

#define WORDS                                                                               \
	uintptr_t w0, uintptr_t w1, uintptr_t w2, uintptr_t w3, uintptr_t w4, uintptr_t w5, \
		uintptr_t w6, uintptr_t w7, uintptr_t w8, uintptr_t w9, uintptr_t w10

typedef CUresult entry_point(WORDS);

#define AS_INDEX(name, ...) INDEX_OF_##name,
enum { ENTRIES(AS_INDEX) ENTRY_COUNT };

struct call {
	const struct entry *entry;
	entry_point *next;
	uintptr_t words[MOST_WORDS];
};

extern const struct entry {
	const char *name;
	entry_point *wrapper;
	CUresult (*handle)(struct call *call);
	char roles[MOST_WORDS + 1];
	bool is_per_thread;
} entries[ENTRY_COUNT];

/* The handlers, each in the file of its kind. */
typedef CUresult call_handler(struct call *call);
call_handler on_copy, on_batch, on_leave_alone;
call_handler on_query, on_get_attribute, on_get_attributes, on_get_range;
call_handler on_host_register, on_host_alloc, on_legacy_host_alloc, on_host_free;
call_handler on_create, on_destroy, on_retain, on_release, on_reset, on_begin_capture,
	on_end_capture;
call_handler on_launch, on_get_address;

static inline CUresult forward(const struct call *call)
{
	const uintptr_t *w = call->words;

	return call->next(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10]);
}

/* The first parameter with that role, or NULL. */
static inline uintptr_t *word_for(struct call *call, char role)
{
	for (int i = 0; call->entry->roles[i]; i++)
		if (call->entry->roles[i] == role)
			return &call->words[i];
	return NULL;
}

/* As the functions without a suffix take it. */
static inline CUstream stream_of(struct call *call)
{
	const uintptr_t *word = word_for(call, 's');
	CUstream stream = word ? (CUstream)*word : NULL;

	return !stream && call->entry->is_per_thread ? CU_STREAM_PER_THREAD : stream;
}

/* NULL unless we wrap it. */
const struct entry *find_entry(const char *name);

/* Whether a function of that name could tell a registered block from a pageable one, end a
 * context, begin or end a capture, or launch work.  It may be a bare name, as cuGetProcAddress
 * takes. */
bool is_of_concern(const char *name);

#endif
