/* text.h - read values as people type them, and write them as people read them. */
#ifndef PIN_TEXT_H
#define PIN_TEXT_H

#include "base/compiler.h"

/* A piece of a longer text.  Print it with "%.*s" and PIN_SLICE(). */
struct pin_slice {
	const char *start;
	size_t length;
};

#define PIN_SLICE(slice) (int)(slice).length, (slice).start

/* Slices come without surrounding white space. */
struct pin_slice pin_slice_of(const char *text);

/* Takes what precedes the first separator, or everything, off `rest`. */
struct pin_slice pin_slice_take(struct pin_slice *rest, char separator);

/* In any letter case. */
bool pin_slice_is(struct pin_slice slice, const char *word);
bool pin_slice_drop_prefix(struct pin_slice *slice, const char *prefix);

bool pin_parse_bool(struct pin_slice text, bool *value);

/* "4096", "64k", "64 KiB", "1.5G", "2GB", "50%".  Units are binary, and a
 * percentage is of the memory that the process may use. */
bool pin_parse_size(struct pin_slice text, size_t *bytes);

/* "500ms", "1.5 s", "2min", "1h", in nanoseconds; "0" needs no unit. */
bool pin_parse_duration(struct pin_slice text, uint64_t *nanoseconds);

struct pin_size_text {
	char text[24];
};

/* "100 B", "64 KiB", "1.5 GiB".  The text lasts until the end of the statement. */
struct pin_size_text pin_format_size(size_t bytes);
#define PIN_SIZE(bytes) (pin_format_size(bytes).text)

/* Writes what goes between the quotes of a JSON string, cut to fit `size`.
 * Bytes that are not UTF-8 become U+FFFD. */
void pin_escape_json(char *out, size_t size, const char *text);

#endif
