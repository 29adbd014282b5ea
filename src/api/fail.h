/* fail.h - how an exported function reports a failure. */
#ifndef PIN_FAIL_H
#define PIN_FAIL_H

#include "base/error.h"

/* Each makes `error` this thread's last.  The first returns its code; the second sets errno. */
int pin_report(const struct pin_error *error);
#define pin_report_null(error) (errno = pin_report(error), NULL)

/* The same, for a failure that is put into words on the spot. */
int pin_reject(int code, const char *format, ...) PIN_PRINTF(2, 3);
#define pin_reject_null(...) (errno = pin_reject(__VA_ARGS__), NULL)

/* Counts a failed request that is served with unpinned memory, and warns once for each cause. */
void pin_count_fallback(const struct pin_error *error);

/* Copies as much of a struct that begins with its size as the caller has room for.  `oldest`
 * is its size in the first release. */
int pin_copy_out(void *theirs, const void *ours, size_t size, size_t oldest);

#endif
