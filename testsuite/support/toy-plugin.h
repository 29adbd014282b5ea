/* toy-plugin.h - the plugin of every test that needs one.  Each struct toy is an instance.
 *
 * It aborts if the host breaks the plugin contract: a callback while it is not started, a range
 * that it does not know or that is no longer mapped, a stop with ranges left.  It calls neither
 * malloc nor Check nor pinalloc, so it also serves under the malloc replacement and in a file.
 * The work of a hold is an atomic_bool that turns true. */
#ifndef TEST_TOY_PLUGIN_H
#define TEST_TOY_PLUGIN_H

#include <pinalloc-plugin.h>
#include <pinalloc.h>
#include <stdatomic.h>
#include <stdbool.h>

enum toy_flags {
	TOY_ALLOCATES = 1 << 0, /* dirty memory, shared with children, that is not page-aligned */
	TOY_REGISTERS = 1 << 1,
	TOY_PROVIDES = TOY_ALLOCATES | TOY_REGISTERS,
	TOY_RESETS = 1 << 2,    /* tells the host of toy_reset() */
	TOY_ALIGNS = 1 << 3,    /* allocates from the start of a page */
	TOY_FAULTS_IN = 1 << 4, /* registering writes to each page, from the calling thread */
	TOY_HAS_NODE = 1 << 5,  /* its devices are near `node` */
	TOY_OVERLAPS = 1 << 6,  /* registers a base that it already has, where it would abort */

	/* With either of these it pins whole pages, and none twice. */
	TOY_BORROWS = 1 << 7,  /* a range within another's pages is borrowed */
	TOY_EXCLUDES = 1 << 8, /* a range that shares a page gets EEXIST */

	/* No table, so any number of ranges in constant time.  It touches no page, and takes no
	 * lock that would hide the host's races from ThreadSanitizer. */
	TOY_ONLY_COUNTS = 1 << 9,
};

enum { TOY_MAX_RANGES = 1024, TOY_NO_DEVICES = -1 };

/* One callback, which goes through these members in order. */
struct toy_call {
	atomic_int calls;
	atomic_int inside; /* calls that have not returned */
	void (*hook)(void);
	atomic_int delay_us;
	atomic_bool is_blocked; /* it waits until this is false */

	/* Calls number `first` to `last` fail with `error` and a message.  0 sets no bound. */
	atomic_int error;
	atomic_int first;
	atomic_int last;

	/* Fails it with no message, by giving other than 0.  For allocate it may set the base, to
	 * memory that stays the test's.  The range is NULL in a callback that has none. */
	int (*decide)(struct pin_range *range);

	atomic_int successes;
	void (*after_success)(const struct pin_range *range);
};

struct toy {
	/* Set by the test. */
	int device_count;        /* 0 keeps the host's preset */
	int node;                /* with TOY_HAS_NODE */
	uint32_t extra_offer;    /* added to the preset flags */
	uint32_t withheld_offer; /* taken from them */
	size_t device_offset;    /* from host addresses to the device's */
	size_t handle_offset;    /* from a range's base to its handle */

	struct toy_call start, stop, describe; /* stop cannot fail */
	struct toy_call allocate, release, register_range, unregister_range;
	struct toy_call hold_begin, hold_poll;

	/* Read by the test. */
	const struct pin_host *host;
	atomic_size_t bytes_ever;
	atomic_size_t bytes;
	atomic_int ranges; /* these two count what the host has not given back */

	/* The toy's own. */
	atomic_uint flags;
	_Atomic uint64_t resets;
	uintptr_t serial; /* these three are under one lock for all toys */
	int table_size;
	struct pin_range table[TOY_MAX_RANGES];
};

/* Gives the toy these flags.  The descriptor has the toy as its user data, as a file's must. */
struct pin_plugin toy_descriptor(struct toy *toy, const char *name, unsigned int flags);

static inline int toy_attach(struct toy *toy, const char *name, unsigned int flags)
{
	struct pin_plugin descriptor = toy_descriptor(toy, name, flags);

	return pin_attach_plugin(&descriptor, toy);
}

bool toy_is_started(const struct toy *toy);

/* Whether one range, neither lost nor borrowed, pins all of these bytes. */
bool toy_covers(struct toy *toy, const void *address, size_t size);

/* Registers as the program would, behind the host's back. */
void toy_register_foreign(struct toy *toy, void *address, size_t size);

/* Loses every range that it has. */
void toy_reset(struct toy *toy);

/* Returns once the callback has been entered `count` times in all. */
void toy_await(const struct toy_call *call, int count);

#endif
