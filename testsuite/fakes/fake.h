/* fake.h - how a test steers and inspects a fake driver.
 *
 * Open the fake by its path with fake_open(); a plugin that later asks for the
 * soname gets that copy.  Whole programs find the fakes through
 * LD_LIBRARY_PATH=testsuite/fakes/.libs and steer them with variables, read on
 * loading, whose names begin with FAKE_CUDA_ or FAKE_HSA_:
 *
 *   FAIL=[name:]N[+]    fail the Nth call, and with + all later ones
 *   ERROR=code          what a failed call returns
 *   MALLOC=bytes        as allocate_under_lock()
 *   SHUTDOWN_AT_EXIT=1  shut down in an exit handler that starting installs
 *   CHILD_ERROR=code    what calls in a forked child return, instead of aborting
 *   FORK_MOVES=1        a fork can move the parent off registered pages
 *   LOG=file            append "name result" for every call
 *
 * A broken rule prints "fake cuda: violation: ..." and aborts. */
#ifndef FAKE_H
#define FAKE_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Relative to the top of the build tree. */
#define FAKE_DIR "/testsuite/fakes/.libs"
#define FAKE_CUDA_FILE FAKE_DIR "/libcuda.so.1"
#define FAKE_HSA_FILE FAKE_DIR "/libhsa-runtime64.so.1"

/* A null name means any call; others are exported names, such as
 * "cuMemHostRegister_v2".  An error of 0 means the driver's general one. */
struct fake_control {
	/* Fails the nth call from now, counting from 1, or all from that one on.
	 * Each replaces the last such order.  A failed call has no effect. */
	void (*fail_nth)(const char *name, uint64_t nth, int error);
	void (*fail_from)(const char *name, uint64_t nth, int error);
	void (*fail_randomly)(uint64_t seed, unsigned int permille);
	void (*stop_failing)(void);
	uint64_t (*failures)(void); /* injected so far */

	/* Stops the next such call on entry, outside the driver's lock. */
	void (*block)(const char *name);
	bool (*is_blocked)(void);
	void (*wait_until_blocked)(void);
	void (*unblock)(void);

	/* While set, this thread's calls are not counted, logged, failed or blocked. */
	void (*exempt_thread)(bool exempt);
	uint64_t (*calls)(const char *name);
	uint64_t (*calls_by_this_thread)(void);

	/* Host ranges that the driver has allocated or registered. */
	bool (*covers)(const void *address,
		       size_t size); /* inside one, and across the end of none */
	bool (*touches)(const void *address, size_t size);
	size_t (*range_count)(void);
	size_t (*range_bytes)(void);
	long (*object_count)(void); /* other things to give back: events, references... */

	/* Aborts if a range is no longer mapped.  Every call checks a few, too. */
	void (*audit)(void);

	/* Makes every call, and a thread of the started driver, malloc and free
	 * blocks of this size under the driver's lock.  0 ends it. */
	void (*allocate_under_lock)(size_t bytes);
	uint64_t (*background_allocations)(void);

	bool (*is_started)(void);
	void (*shut_down)(void); /* what the driver's exit handler does */

	/* With FORK_MOVES: whether the device finds there what the program does. */
	bool (*sees)(const void *address, size_t size);
};

/* Gives NULL, with the reason in dlerror(), if the fake cannot be loaded. */
static inline const struct fake_control *fake_open(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	return library ? (const struct fake_control *)dlsym(library, "fake_control") : NULL;
}

#endif
