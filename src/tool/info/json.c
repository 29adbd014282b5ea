/* json.c - print one indented JSON value to stdout. */
#include "tool/info/json.h"

#include "api/frontend.h"

#include <stdio.h>

/* The longest text of the library, with every byte escaped. */
#define ESCAPED_SIZE 8192

static int depth;
static bool is_empty = true; /* the innermost open bracket has no value yet */

static void new_line(void)
{
	printf("\n%*s", 2 * depth, "");
}

static void begin_value(const char *key)
{
	if (!is_empty)
		putchar(',');
	if (depth > 0)
		new_line();
	if (key)
		printf("\"%s\": ", key);
	is_empty = false;
}

void json_open(const char *key, char bracket)
{
	begin_value(key);
	putchar(bracket);
	depth++;
	is_empty = true;
}

void json_close(char bracket)
{
	depth--;
	if (!is_empty)
		new_line();
	putchar(bracket);
	is_empty = false;
	if (depth == 0)
		putchar('\n');
}

void json_bool(const char *key, bool value)
{
	begin_value(key);
	fputs(value ? "true" : "false", stdout);
}

void json_text(const char *key, const char *text)
{
	char escaped[ESCAPED_SIZE];

	begin_value(key);
	if (text && text[0]) {
		pin_escape_json(escaped, sizeof(escaped), text);
		printf("\"%s\"", escaped);
	} else {
		fputs("null", stdout);
	}
}

void json_size(const char *key, size_t size)
{
	begin_value(key);
	if (size != SIZE_MAX)
		printf("%zu", size);
	else
		fputs("null", stdout);
}

void json_index(const char *key, int index)
{
	json_size(key, index < 0 ? SIZE_MAX : (size_t)index);
}
