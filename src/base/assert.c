/* assert.c - report a broken invariant.  Locks may be held, so the user's handler is not told. */
#include "base/assert.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void pin_assertion_failed(const char *condition, const char *file, int line)
{
	char text[512];

	snprintf(text, sizeof(text), "pinalloc: %s:%d: assertion failed: %s\n", file, line,
		 condition);
	pin_write(STDERR_FILENO, text, strlen(text));
	abort();
}
