/* fake-driver.h - what a fake driver is built from.
 *
 * fake.c and the fake-*.c are compiled into each fake with hidden names, so
 * each has its own lock, counters and table. */
#ifndef FAKE_DRIVER_H
#define FAKE_DRIVER_H

#include "fake.h"

#define FAKE_EXPORT __attribute__((visibility("default")))

/* Each fake defines this. */
extern const struct fake_driver {
	const char *name;          /* "cuda" */
	const char *prefix;        /* "FAKE_CUDA_" */
	int general_error;         /* what an injected failure returns by default */
	void (*on_shutdown)(void); /* optional; runs under the lock */
} fake_driver;

/* The body of an exported function: `work` runs under the driver's lock unless
 * a failure is injected, and gives the result. */
#define FAKE_CALL(work)                                                  \
	({                                                               \
		int injected = fake_enter(__func__, true);               \
		fake_leave(__func__, injected ? injected : (int)(work)); \
	})

/* Takes the lock, and returns the error to inject or 0. */
int fake_enter(const char *name, bool can_fail);
/* Drops the lock, and returns `result`. */
int fake_leave(const char *name, int result);

/* For the driver's own threads, and to drop the lock around a user's callback. */
void fake_lock(void);
void fake_unlock(void);

/* Reads a value under the lock. */
#define FAKE_LOCKED(value)                          \
	({                                          \
		fake_lock();                        \
		__auto_type locked_value = (value); \
		fake_unlock();                      \
		locked_value;                       \
	})

/* The number in the variable <prefix><name>.  Needs no lock. */
long fake_option(const char *name, long fallback);
__attribute__((noreturn, format(printf, 1, 2))) void fake_violation(const char *format, ...);
void *fake_new(size_t size); /* zeroed; never NULL; give it to free() */
void fake_start_thread(void *(*run)(void *));

/* All that follows needs the lock. */

void fake_wait(void); /* sleeps, without the lock, until fake_wake() or for no reason */
void fake_wake(void);

/* From now on, a call in a forked child is a violation. */
void fake_mark_started(void);
bool fake_is_shut_down(void);
void fake_count_objects(long change);

enum fake_kind { FAKE_ALLOCATED = 1, FAKE_REGISTERED, FAKE_DEVICE_MEMORY };

/* Ranges may overlap.  The control interface does not show device memory. */
struct fake_range {
	struct fake_range *next;
	char *base;
	size_t length;
	enum fake_kind kind;
	uint64_t id;              /* never reused */
	struct fake_pages *pages; /* with FORK_MOVES */

	/* The driver's own. */
	void *owner;
	char *device_base;
	uint64_t flags;
};

struct fake_range *fake_range_add(void *base, size_t length, enum fake_kind kind);
void fake_range_remove(struct fake_range *range); /* before unmapping it */
struct fake_range *fake_range_first(void);        /* the newest */
struct fake_range *fake_range_overlapping(const void *address, size_t size);
bool fake_range_contains(const struct fake_range *range, const void *address, size_t size);

/* Whether a driver could pin the pages; faults them in, as pinning does. */
bool fake_can_pin(const void *address, size_t size, bool for_writing);

/* Whether the pages that the device has there hold what the program's do.  Where they differ, `to`
 * gets the device's bytes, unless it is null. */
bool fake_read_kept_pages(const char *address, size_t size, char *to);
struct fake_pages *fake_keep_pages(char *base, size_t length);
void fake_drop_pages(struct fake_pages *pages);

/* Between fake.c and fake-ranges.c. */
void fake_audit_ranges(size_t at_most);
size_t fake_count_ranges(const void *address, size_t size, size_t *bytes);
bool fake_is_inside_one_range(const void *address, size_t size);

#endif
