/* driver.h - the driver that the program has loaded, and whether we still dare to pin for it. */
#ifndef PIN_ON_USE_DRIVER_H
#define PIN_ON_USE_DRIVER_H

#include "on-use/entries.h"

struct driver {
	entry_point *exported[ENTRY_COUNT];
	entry_point *next[ENTRY_COUNT]; /* that, or another interposer's */

	/* For our own calls. */
	CUDA_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_NEWER_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_PROGRAM_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_WAITING_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_CONTEXT_EVENT_FUNCTION(CUDA_AS_POINTER)
};

extern _Atomic(const struct driver *) found_driver;

/* Only after find_driver() has succeeded, as it has in every handler. */
#define cuda (*pin_load(&found_driver))

/* Counts and traces a call.  The format and values are evaluated after it. */
#define TRACED(function, arguments, ...)                                                 \
	({                                                                               \
		uint64_t began = pin_now();                                              \
		CUresult traced = cuda.function arguments;                               \
		pin_use.host->call_end(began, "on-use", #function, traced, __VA_ARGS__); \
		traced;                                                                  \
	})

PIN_COLD const struct driver *look_for_driver(void);

/* NULL while the program has not loaded one. */
static inline const struct driver *find_driver(void)
{
	/* Acquire, paired with the exchange in look_for_driver(). */
	return atomic_load_explicit(&found_driver, memory_order_acquire) ?: look_for_driver();
}

/* Where there is no driver: whoever else defines the name. */
entry_point *find_other(const char *name);

/* A call may reach the driver unseen.  Ends our registrations, for good, and warns once there is a
 * driver.  If there are any, it waits for the device: the alternative is wrong data. */
void stand_down(const char *format, ...) PIN_PRINTF(1, 2);
bool has_stood_down(void);
const char *why_stood_down(void); /* NULL if we have not */

/* Until the end of the scope, this thread's calls spoil nobody's capture. */
#define RELAX_CAPTURE                                                                   \
	const int callers_mode __attribute__((cleanup(restore_capture_mode), unused)) = \
		relax_capture_mode()

int relax_capture_mode(void);
void restore_capture_mode(const int *mode);

#endif
