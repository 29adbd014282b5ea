/* client.h - the calls that the core makes to a client, which has a pool of its own.
 *
 * A process has at most one client.  What concerns only its pool is in that pool's kind and policy;
 * these hooks concern the whole process. */
#ifndef PIN_CLIENT_H
#define PIN_CLIENT_H

#include "heap/extent.h"

struct pin_client {
	/* Bytes of a marked area are being given up, under its pool's lock.  See PIN_AREA_MARKS. */
	void (*vacate)(struct pin_area *area, char *start, size_t size);

	/* This thread's caches have gone, as it is exiting. */
	void (*thread_left)(void);

	/* In a forked child, for each area, under its pool's lock. */
	void (*inherit)(struct pin_area *area);

	/* A request for `size` bytes is about to fail with that error.  Returns whether the client
	 * has let go of some pinned memory of its own, so that another try may succeed.  May be
	 * NULL. */
	bool (*yield)(size_t size, const struct pin_error *error);

	/* The program has called pin_wait_registered. */
	bool (*offer_heap)(struct pin_error *error);

	/* For blocks that the client has taken from another heap. */
	size_t (*size_of_foreign)(void *block);
	void (*free_foreign)(void *block);

	/* For memory that it keeps outside its pool; these two may be NULL.  The helper calls the
	 * first once in each period of a timed decay. */
	void (*decay)(void);
	void (*summarize)(int fd);

	/* Its target puts off releases while a device is busy, and nothing tells when that ends. */
	bool delays_releases;
};

/* NULL until there is one, and constant after that. */
extern _Atomic(const struct pin_client *) pin_the_client;

static inline const struct pin_client *pin_client(void)
{
	/* Acquire, paired with the store in pin_pool_for_client(): publishes the hooks. */
	return atomic_load_explicit(&pin_the_client, memory_order_acquire);
}

static inline bool pin_client_yields(size_t size, const struct pin_error *error)
{
	return pin_client() && pin_client()->yield && pin_client()->yield(size, error);
}

#endif
