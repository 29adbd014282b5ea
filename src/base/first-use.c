/* first-use.c - act on the settings once they have been read: open their files, and warn of faults.
 */
#include "base/diag.h"
#include "base/settings.h"
#include "base/stderr.h"
#include "base/trace.h"

#include <pthread.h>

static const struct pin_settings *settings;
static struct pin_error trace_error;

static void open_files(void)
{
	PIN_KEEP_ERRNO;

	settings = pin_settings_quietly();
	if (settings->stats)
		pin_stderr_remember(false);
	if (settings->trace[0])
		pin_trace_start(settings->trace, settings->rank, &trace_error);
}

static void warn(const struct pin_error *error)
{
	pin_warn("%s", error->text);
}

/* The warnings come outside pthread_once, as the user's handler may call back. */
const struct pin_settings *pin_settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static atomic_bool has_warned;

	/* Acquire, paired with the exchange below: publishes what open_files() has written. */
	if (unlikely(!atomic_load_explicit(&has_warned, memory_order_acquire)) ||
	    PIN_MUST_TELL_TSAN) {
		pthread_once(&once, open_files);
		if (!atomic_exchange(&has_warned, true)) {
			pin_settings_find_faults(warn);
			if (trace_error.code)
				warn(&trace_error);
		}
	}
	return settings;
}

const struct pin_settings *pin_settings_fix(unsigned int event)
{
	pin_settings();
	pin_settings_note_past(event);
	return settings;
}
