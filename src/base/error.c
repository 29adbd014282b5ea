/* error.c - put failures into words. */
#include "base/error.h"

#include <stdio.h>
#include <string.h>

bool pin_vfail(struct pin_error *error, int code, enum pin_cause cause, const char *format,
	       va_list args)
{
	error->code = code;
	error->cause = cause;
	vsnprintf(error->text, sizeof(error->text), format, args);
	return false;
}

bool pin_fail_for(struct pin_error *error, int code, enum pin_cause cause, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	pin_vfail(error, code, cause, format, args);
	va_end(args);
	return false;
}

bool pin_refuse_metadata(struct pin_error *error)
{
	return pin_refuse(error, PIN_CAUSE_BUDGET, "out of memory for the allocator's own records");
}

bool pin_explain(struct pin_error *error, const char *format, ...)
{
	char text[sizeof(error->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	strncat(text, error->text, sizeof(text) - 1 - strlen(text));
	memcpy(error->text, text, sizeof(text));
	return false;
}

const char *pin_strerror(int code)
{
#ifdef HAVE_STRERRORDESC_NP
	const char *text = strerrordesc_np(code);
#else
	const char *text = code > 0 && code <= EHWPOISON ? strerror(code) : NULL;
#endif
	return text ? text : "Unknown error";
}
