/* contexts.h - the contexts that the program has made, and its captures.
 *
 * We pin only in a context whose making we have seen, since we will then see its end.  That leaves
 * out green contexts. */
#ifndef PIN_ON_USE_CONTEXTS_H
#define PIN_ON_USE_CONTEXTS_H

#include "base/mutex.h"
#include "on-use/driver.h"

extern struct pin_mutex contexts_lock;

/* While a thread has got one, the program cannot end it.  Records are never freed. */
struct context {
	CUcontext handle;
	CUdevice device;
	bool is_primary;

	struct context *next PIN_GUARDED_BY(contexts_lock);
	enum { ENDED, ALIVE, ENDING } life PIN_GUARDED_BY(contexts_lock);
	int retains PIN_GUARDED_BY(contexts_lock);
	size_t users PIN_GUARDED_BY(contexts_lock);
};

/* These return NULL for one that we do not know, or that has ended.  The first two also do for
 * one that is ending. */
struct context *get_current_context(void);
struct context *get_living_context(CUcontext handle);
struct context *get_context(CUcontext handle);
void put_context(struct context *context);

static inline void put_context_if_any(struct context *const *context)
{
	if (*context)
		put_context(*context);
}

#define UNTIL_SCOPE_ENDS __attribute__((cleanup(put_context_if_any), unused))

/* Makes each context current in turn, for a question about all its work.  That would spoil a
 * capture, so the answer is no while there is one. */
bool holds_in_every_context(bool (*holds)(CUcontext context));
bool is_any_capturing(void);

#endif
