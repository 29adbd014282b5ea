/* fail.c - keep each thread's last failure.
 *
 * The text is not thread-local itself: that much static TLS could keep the
 * library from being loaded late. */
#include "api/fail.h"

#include "api/frontend.h"
#include "api/resident.h"
#include "base/meta.h"

#include <pthread.h>
#include <string.h>

/* A thread's record has a destructor here, even if nothing else of the library is linked. */
static __attribute__((used)) void (*const at_load)(void) = pin_stay_resident;

static const struct pin_error unrecorded = { ENOMEM, PIN_CAUSE_BUDGET,
					     "out of memory, also for saying why" };

static PIN_TLS struct pin_error *record;
static PIN_TLS const struct pin_error *last;
static pthread_key_t exit_key;
static bool has_exit_key;

static void on_thread_exit(void *own)
{
	pin_meta_free(own, sizeof(*record));
	last = record = NULL;
}

static void create_key(void)
{
	has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

int pin_report(const struct pin_error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!record) {
		record = pin_meta_alloc(sizeof(*record));
		pthread_once(&once, create_key);
		if (has_exit_key)
			pthread_setspecific(exit_key, record);
	}
	if (record)
		*record = *error;
	last = record ?: &unrecorded;
	return error->code;
}

int pin_reject(int code, const char *format, ...)
{
	struct pin_error error;
	va_list args;

	va_start(args, format);
	pin_vfail(&error, code, PIN_CAUSE_OTHER, format, args);
	va_end(args);
	return pin_report(&error);
}

const char *pin_last_error(void)
{
	return last ? last->text : "";
}

void pin_count_fallback(const struct pin_error *error)
{
	struct pin_error counted = *error;

	if (counted.cause == PIN_CAUSE_OTHER)
		counted.cause = PIN_CAUSE_BUDGET;
	pin_downgrade(&counted,
		      "the default_mem_fb fallback gives pageable memory, which is not pinned");
}

void pin_note_fallback(void)
{
	if (last)
		pin_count_fallback(last);
}

int pin_copy_out(void *theirs, const void *ours, size_t size, size_t oldest)
{
	size_t room = theirs ? *(const size_t *)theirs : 0;

	if (!theirs || room < oldest)
		return pin_reject(EINVAL, "the struct is null, or its struct_size is not set");
	memcpy((size_t *)theirs + 1, (const size_t *)ours + 1,
	       pin_min(room, size) - sizeof(size_t));
	return 0;
}
