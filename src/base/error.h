/* error.h - a failure on its way up to the caller who can report it. */
#ifndef PIN_ERROR_H
#define PIN_ERROR_H

#include "base/compiler.h"

#include <stdarg.h>

/* Why memory is not what was asked for.  Downgrades are counted by these. */
enum pin_cause {
	PIN_CAUSE_OTHER,
	PIN_CAUSE_MEMLOCK,
	PIN_CAUSE_BUDGET,
	PIN_CAUSE_POOL_SIZE,
	PIN_CAUSE_DRIVER,
	PIN_CAUSE_REGISTRATION,
	PIN_CAUSE_PLACEMENT,
	PIN_CAUSE_COUNT
};

#define PIN_ERROR_TEXT 480

struct pin_error {
	int code; /* an errno value */
	enum pin_cause cause;
	char text[PIN_ERROR_TEXT];
};

/* These fill in `error` and return false.  No argument may point into it. */
bool pin_vfail(struct pin_error *error, int code, enum pin_cause cause, const char *format,
	       va_list args) PIN_PRINTF(4, 0);
bool pin_fail_for(struct pin_error *error, int code, enum pin_cause cause, const char *format, ...)
	PIN_PRINTF(4, 5);
#define pin_fail(error, code, ...) pin_fail_for(error, code, PIN_CAUSE_OTHER, __VA_ARGS__)
#define pin_refuse(error, cause, ...) pin_fail_for(error, ENOMEM, cause, __VA_ARGS__)
bool pin_refuse_metadata(struct pin_error *error);

/* Puts context in front of the text. */
bool pin_explain(struct pin_error *error, const char *format, ...) PIN_PRINTF(2, 3);

/* strerror may call malloc; this does not. */
const char *pin_strerror(int code);

#endif
