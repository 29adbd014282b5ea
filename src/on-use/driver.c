/* driver.c - find the driver's functions, and stand down when a call could pass us by. */
#include "on-use/driver.h"

#include "on-use/loader.h"
#include "on-use/pool.h"
#include "on-use/registrar.h"

#include <stdio.h>
#include <stdlib.h>

enum { UNCHANGED = -1 };

_Atomic(const struct driver *) found_driver;

static atomic_bool is_down;
static _Atomic(const char *) reason;

bool has_stood_down(void)
{
	return atomic_load(&is_down);
}

const char *why_stood_down(void)
{
	return atomic_load(&reason);
}

/* Each of the two callers writes its own fact and then reads the other's, so one of them warns. */
static void warn_once(void)
{
	static atomic_bool has_warned;

	if (!why_stood_down() || !atomic_load(&found_driver) || atomic_exchange(&has_warned, true))
		return;
	pin_use.host->call_end(pin_now(), "on-use", "stand down", 0, "%s", why_stood_down());
	pin_warn("--on-use stands down, as %s; copies stay pageable, and host allocations go to "
		 "the driver",
		 why_stood_down());
}

void stand_down(const char *format, ...)
{
	static char text[200];
	va_list args;

	if (!atomic_exchange(&is_down, true)) {
		va_start(args, format);
		vsnprintf(text, sizeof(text), format, args);
		va_end(args);
		for (char *letter = text; *letter; letter++)
			if ((unsigned char)*letter < ' ' || *letter == 0x7f)
				*letter = '?';
		atomic_store(&reason, text);
	}
	if (!atomic_load(&found_driver))
		return;
	warn_once();
	end_registrations(NULL, false);
	pool_close();
}

entry_point *find_other(const char *name)
{
	return (entry_point *)look_up_quietly(RTLD_NEXT, name);
}

/* Another interposer may find the driver in ways of its own, or hand the program other functions.
 */
static void find_entry_points(struct driver *driver, void *library)
{
	for (int i = 0; i < ENTRY_COUNT; i++) {
		const char *name = entries[i].name;

		driver->exported[i] = (entry_point *)look_up_quietly(library, name);
		driver->next[i] = find_other(name) ?: driver->exported[i];
		if (driver->next[i] != driver->exported[i] ||
		    look_up_quietly(RTLD_DEFAULT, name) != (void *)entries[i].wrapper)
			stand_down("another library defines %s too", name);
	}
	if (!is_first_to_define_dlsym())
		stand_down("another library defines dlsym before ours");
}

#define LOOK_UP(name, parameters) driver->name = look_up_quietly(library, #name);
#define IS_MISSING(name, parameters) !driver->name ||

/* Threads that race each look, as a lock here would rank above the loader's. */
const struct driver *look_for_driver(void)
{
	PIN_KEEP_ERRNO;
	void *library = open_if_loaded("libcuda.so.1");
	struct driver *driver = library ? calloc(1, sizeof(*driver)) : NULL;
	const struct driver *first = NULL;

	if (!driver)
		return NULL;
	find_entry_points(driver, library);
	CUDA_FUNCTIONS(LOOK_UP)
	CUDA_NEWER_FUNCTIONS(LOOK_UP)
	CUDA_PROGRAM_FUNCTIONS(LOOK_UP)
	CUDA_WAITING_FUNCTIONS(LOOK_UP)
	CUDA_CONTEXT_EVENT_FUNCTION(LOOK_UP)
	if (CUDA_FUNCTIONS(IS_MISSING) CUDA_WAITING_FUNCTIONS(IS_MISSING) !driver->cuStreamQuery ||
	    !driver->cuStreamIsCapturing || !driver->cuStreamGetCtx ||
	    !driver->cuThreadExchangeStreamCaptureMode)
		stand_down("the driver is older than CUDA 10.1");
	if (!atomic_compare_exchange_strong(&found_driver, &first, driver))
		free(driver);
	warn_once();
	return atomic_load(&found_driver);
}

int relax_capture_mode(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	return cuda.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS ? mode : UNCHANGED;
}

void restore_capture_mode(const int *saved)
{
	CUstreamCaptureMode mode = *saved;

	if (*saved != UNCHANGED)
		cuda.cuThreadExchangeStreamCaptureMode(&mode);
}
