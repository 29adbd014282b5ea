/* json.h - print one indented JSON value to stdout.
 *
 * The key is NULL for the outermost value and inside an array. */
#ifndef PIN_TOOL_JSON_H
#define PIN_TOOL_JSON_H

#include <stdbool.h>
#include <stddef.h>

/* The bracket is that of an object or of an array. */
void json_open(const char *key, char bracket);
void json_close(char bracket);

void json_bool(const char *key, bool value);

/* Null for no text or an empty one, for SIZE_MAX, and for a negative index. */
void json_text(const char *key, const char *text);
void json_size(const char *key, size_t size);
void json_index(const char *key, int index);

#endif
