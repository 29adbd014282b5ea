/* lull.c - count launches and lulls, which exclude each other. */
#include "on-use/lull.h"

#include "on-use/contexts.h"
#include "on-use/waits.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each side adds to its own count and then reads the other, so they never both go ahead. */
static _Atomic uint32_t launches;
static _Atomic uint32_t lulls;

static PIN_TLS unsigned int own_lulls; /* the driver may call its own exported functions */

CUresult on_launch(struct call *call)
{
	atomic_fetch_add(&launches, 1);
	for (uint32_t seen; unlikely(seen = atomic_load(&lulls)) && own_lulls == 0;) {
		PIN_KEEP_ERRNO;

		atomic_fetch_sub(&launches, 1);
		syscall(SYS_futex, &lulls, FUTEX_WAIT_PRIVATE, seen, NULL);
		atomic_fetch_add(&launches, 1);
	}
	CUresult result = forward(call);

	atomic_fetch_sub(&launches, 1);
	return result;
}

void end_lull(void)
{
	own_lulls--;
	if (atomic_fetch_sub(&lulls, 1) == 1)
		syscall(SYS_futex, &lulls, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static bool try_to_begin(void)
{
	own_lulls++;
	atomic_fetch_add(&lulls, 1);
	if (atomic_load(&launches) == 0 && are_devices_idle())
		return true;
	end_lull();
	return false;
}

/* The first look spares a busy program the delay of the second.  Another thread may queue work
 * between the two, which is no reason to give up early. */
bool begin_lull(uint64_t patience)
{
	uint64_t deadline = pin_now() + patience;

	for (uint64_t pause = 0; !are_devices_idle() || !try_to_begin();) {
		if (!cuda.cuCtxRecordEvent || is_any_capturing() || pin_now() >= deadline)
			return false;
		pause = pin_next_pause(pause, PIN_PAUSE_FOR_DRIVER);
		nanosleep(&(struct timespec){ .tv_nsec = (long)pause }, NULL);
	}
	return true;
}

static void forget_other_threads(void)
{
	pin_store(&launches, 0);
	pin_store(&lulls, own_lulls);
}

static __attribute__((constructor)) void on_load(void)
{
	pthread_atfork(NULL, NULL, forget_other_threads);
}
