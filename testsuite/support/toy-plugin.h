/* toy-plugin.h - a plugin to attach, whose user data records what the host asks of it.
 *
 * It aborts if the host breaks the plugin contract: a callback while it is not
 * started, a range that it does not know, a stop with ranges left. */
#ifndef TEST_TOY_PLUGIN_H
#define TEST_TOY_PLUGIN_H

#include <pinalloc-plugin.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { TOY_MAX_RANGES = 512 };

struct toy {
	/* Set by the test. */
	int device_count;          /* 0 keeps the host's preset */
	uint32_t extra_offer;      /* added to the preset flags */
	int start_error;           /* what start fails with */
	void (*on_start)(void);    /* runs inside start */
	size_t device_offset;      /* from host addresses to the device's */
	int accepted;              /* with register_error: how many ranges it takes first */
	atomic_int register_error; /* what these callbacks fail with */
	atomic_int unregister_error;
	atomic_int allocate_error;

	/* Read by the test. */
	const struct pin_host *host;
	atomic_int starts;
	atomic_int stops;
	atomic_int allocations;
	atomic_int registrations;

	struct pin_range ranges[TOY_MAX_RANGES]; /* under a lock; free if base is NULL */
};

/* Descriptors for a plugin that registers and has holds, and for one that also
 * allocates.  The work of a hold is an atomic_bool that turns true. */
struct pin_plugin toy_registrar(const char *name);
struct pin_plugin toy_provider(const char *name);

int toy_range_count(struct toy *toy);

/* Whether one allocation or registration holds all of these bytes. */
bool toy_covers(struct toy *toy, const void *address, size_t size);

#endif
