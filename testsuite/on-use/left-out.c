/* left-out.c - for a build of the library in which the wrapper that LEFT_OUT names does nothing. */
#include "on-use/entries.h"

#include <stdlib.h>
#include <string.h>

bool is_left_out(const struct entry *entry);

bool is_left_out(const struct entry *entry)
{
	return strcmp(entry->name, getenv("LEFT_OUT") ?: "") == 0;
}
