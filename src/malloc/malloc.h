/* malloc.h - what the two malloc replacements call in libpinalloc.so.
 *
 * They export the C library's names and reach glibc's heap.  All else is done behind these
 * functions, none of which calls a driver.  The interface may change in any release. */
#ifndef PIN_MALLOC_H
#define PIN_MALLOC_H

#include "heap/cache.h"

struct pin_front_end {
	bool pins_on_use; /* see use.h; or else the heap is locked */

	/* The other heap, which has what we do not take. */
	void *(*allocate)(size_t alignment, size_t size, bool wants_zero);
	void *(*reallocate)(void *block, size_t size);
	void (*free)(void *block);
	size_t (*usable_size)(void *block);

	/* With `pins_on_use`: see struct pin_client. */
	void (*decay)(void);
	void (*summarize)(int fd);
};

/* Makes malloc's pool, unless another front end has.  Gives the smallest request that it takes. */
PIN_PRIVATE bool pin_malloc_set_up(const struct pin_front_end *front_end, size_t *least_size);

/* To this thread's cache of that pool.  Its cache is NULL only while the loader is relocating the
 * program: thread-local data is all zeroes then, and a resolver may call malloc. */
extern PIN_PRIVATE PIN_TLS struct pin_shortcut pin_malloc_shortcut;

/* These two turn to the other heap where they must, and fail with ENOMEM.  The alignment is a power
 * of two from 16.  The block to resize may be any heap's, but not NULL, nor the size 0. */
PIN_PRIVATE void *pin_malloc_allocate(size_t alignment, size_t size, bool wants_zero);
PIN_PRIVATE void *pin_malloc_reallocate(void *block, size_t size);

/* For an address in the address map. */
PIN_PRIVATE void pin_malloc_free(void *block);

/* Returns the bytes released. */
PIN_PRIVATE size_t pin_malloc_trim(void);

struct pin_malloc_usage {
	size_t total;
	size_t live;
};

PIN_PRIVATE struct pin_malloc_usage pin_malloc_usage(void);

/* The program's calls on pages.  Each is to do what it would on glibc's heap, except that no page
 * leaves a lock or a driver's pin. */
enum pin_page_call {
	/* These are made in the kernel's place.  `arg` is the advice, or mlockall's flags. */
	PIN_PAGES_ADVISE,
	PIN_PAGES_UNLOCK,
	PIN_PAGES_LOCK_ALL,

	/* This tells of a call that the front end is about to make. */
	PIN_PAGES_WILL_PROTECT, /* `arg` says whether with a key */

	/* These tell of one that it has made. */
	PIN_PAGES_PROTECTED, /* `arg` is the protection */
	PIN_PAGES_LOCKED,
	PIN_PAGES_REPLACED,
	PIN_PAGES_ALL_UNLOCKED,
	PIN_PAGES_NOT_LOCKED /* for want of room under the limit; gives 0 if there is more now */
};

/* Gives 0 or an error number; or -1 for a call of the allocator's own, which is the kernel's to
 * make.  The range may reach past the heap. */
PIN_PRIVATE int pin_malloc_pages(enum pin_page_call call, const void *start, size_t size, int arg);

/* What happens to the process.  Only the last two name a plugin, and that name must last. */
enum pin_process_event {
	PIN_PROCESS_LOADED,      /* from the front end's constructor */
	PIN_PROCESS_BEGINS,      /* all libraries have been constructed */
	PIN_PROCESS_MAY_FORK,    /* before a fork, or before a handler for one is installed */
	PIN_PROCESS_FORKED,      /* in the child */
	PIN_PROCESS_QUITS,       /* by _exit, which runs no destructor */
	PIN_PROCESS_LOADS_HSA,   /* which it may give the heap later; perhaps told inside the loader
				  */
	PIN_PROCESS_INHERITED,   /* in a child: the parent may have started that plugin's driver */
	PIN_PROCESS_ENDS_BESIDE, /* it is exiting, and has loaded that plugin's driver */
};

PIN_PRIVATE void pin_malloc_tell(enum pin_process_event event, const char *plugin);

#endif
