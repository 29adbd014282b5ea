/* time.h - clocks, and every span of time that the library depends on. */
#ifndef PIN_TIME_H
#define PIN_TIME_H

#include "base/compiler.h"

#include <time.h>

#define PIN_MICROSECOND UINT64_C(1000)
#define PIN_MILLISECOND UINT64_C(1000000)
#define PIN_SECOND UINT64_C(1000000000)
#define PIN_FOREVER UINT64_MAX

/* Limits on waits.  Each is for a cycle that would close through the program's own locks or
 * threads, which we cannot see and so cannot rank.  Every other wait ends by an event alone. */

/* A plugin's start, or a constructor that keeps the loader, may wait for a thread that asks us for
 * memory, which mlock then serves.  A driver that pins for a pool may load a library, while a
 * constructor waits for that pool or for the end of a shortage.  A strict malloc at a limit waits
 * as long, since it would else fail. */
#define PIN_WAIT_FOR_CALLING_PLUGIN (2 * PIN_SECOND)

/* The same for a request that mlock cannot serve.  And a driver may load a library as it starts,
 * while the waiter is in a constructor. */
#define PIN_WAIT_FOR_START (30 * PIN_SECOND)

/* A process that has claimed room may have been stopped.  This counts from its last progress. */
#define PIN_WAIT_FOR_CLAIM (2 * PIN_SECOND)

/* The helper, or a thread that pins or has a shortage, may need a lock of a driver that is calling
 * malloc or exit. */
#define PIN_WAIT_IN_MALLOC (100 * PIN_MILLISECOND)
#define PIN_WAIT_IN_EXIT (500 * PIN_MILLISECOND)

/* A request that finds no room waits for device work to end, which may be waiting for its thread.
 */
#define PIN_WAIT_FOR_HOLDS (10 * PIN_SECOND)

/* A free of a driver's memory may be waiting for work that needs the thread which begins a
 * capture.  After this long it is inside the driver, and cannot spoil the capture. */
#define PIN_WAIT_BEFORE_CAPTURE PIN_SECOND

/* An event that only an idle device has to pass is done within the first.  A call that must end a
 * registration gives the device's work the second to finish; that work may be waiting for it. */
#define PIN_WAIT_FOR_IDLE_DEVICE (100 * PIN_MICROSECOND)
#define PIN_WAIT_FOR_BUSY_DEVICE PIN_SECOND

/* Pauses between looks at what raises no event: a hold or other work of a device, another process's
 * claim, a driver that has put off a release, and the end of the program's last thread. */
#define PIN_PAUSE_FOR_HOLD PIN_MILLISECOND
#define PIN_PAUSE_FOR_CLAIM (20 * PIN_MILLISECOND)
#define PIN_PAUSE_FOR_DRIVER (50 * PIN_MILLISECOND)
#define PIN_PAUSE_FOR_LAST_THREAD PIN_SECOND

/* Lifetimes: of idle memory by default, of a look at the machine's free memory, and of a sample
 * in the trace. */
#define PIN_LIFE_OF_IDLE (30 * PIN_SECOND)
#define PIN_LIFE_OF_CREDIT (50 * PIN_MILLISECOND)
#define PIN_LIFE_OF_SAMPLE PIN_MILLISECOND

static inline uint64_t pin_read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * PIN_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t pin_now(void)
{
	return pin_read_clock(CLOCK_MONOTONIC);
}

/* Up to a scheduler's tick behind, and several times as fast. */
static inline uint64_t pin_now_roughly(void)
{
	return pin_read_clock(CLOCK_MONOTONIC_COARSE);
}

/* Each pause of a poll is a quarter longer than the last, from a small part of the longest. */
static inline uint64_t pin_next_pause(uint64_t last, uint64_t longest)
{
	return pin_clamp(last + last / 4, longest / 64, longest);
}

#endif
