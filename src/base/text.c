/* text.c - parse and format values, whatever the locale. */
#include "base/text.h"

#include "base/memory.h"
#include "base/time.h"

#include <stdio.h>
#include <string.h>

static const char unit_letters[] = { 'k', 'm', 'g', 't', 'p', 'e' };

static bool is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static int lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static struct pin_slice trimmed(const char *start, size_t length)
{
	while (length > 0 && is_space(*start)) {
		start++;
		length--;
	}
	while (length > 0 && is_space(start[length - 1]))
		length--;
	return (struct pin_slice){ start, length };
}

static void drop(struct pin_slice *slice, size_t count)
{
	slice->start += count;
	slice->length -= count;
}

struct pin_slice pin_slice_of(const char *text)
{
	return trimmed(text, strlen(text));
}

struct pin_slice pin_slice_take(struct pin_slice *rest, char separator)
{
	const char *found = memchr(rest->start, separator, rest->length);
	size_t length = found ? (size_t)(found - rest->start) : rest->length;
	struct pin_slice taken = trimmed(rest->start, length);

	drop(rest, found ? length + 1 : length);
	*rest = trimmed(rest->start, rest->length);
	return taken;
}

bool pin_slice_drop_prefix(struct pin_slice *slice, const char *prefix)
{
	size_t length = strlen(prefix);

	if (slice->length < length)
		return false;
	for (size_t i = 0; i < length; i++)
		if (lower(slice->start[i]) != lower(prefix[i]))
			return false;
	drop(slice, length);
	return true;
}

bool pin_slice_is(struct pin_slice slice, const char *word)
{
	return pin_slice_drop_prefix(&slice, word) && slice.length == 0;
}

bool pin_parse_bool(struct pin_slice text, bool *value)
{
	static const char *const words[] = { "0", "1", "off", "on", "false", "true", "no", "yes" };

	for (size_t i = 0; i < PIN_COUNT_OF(words); i++) {
		if (pin_slice_is(text, words[i])) {
			*value = i % 2;
			return true;
		}
	}
	return false;
}

/* Takes a decimal number off `text`, as the fraction *digits / *scale. */
static bool take_number(struct pin_slice *text, size_t *digits, size_t *scale)
{
	bool seen_point = false;
	bool seen_digit = false;

	*digits = 0;
	*scale = 1;
	for (; text->length > 0; drop(text, 1)) {
		char c = *text->start;

		if (c == '.' && !seen_point) {
			seen_point = true;
			continue;
		}
		if (c < '0' || c > '9')
			break;
		seen_digit = true;
		if (__builtin_mul_overflow(*digits, 10, digits) ||
		    __builtin_add_overflow(*digits, c - '0', digits) ||
		    (seen_point && __builtin_mul_overflow(*scale, 10, scale)))
			return false;
	}
	*text = trimmed(text->start, text->length);
	return seen_digit;
}

/* Returns 0 for an unknown unit. */
static size_t unit_bytes(struct pin_slice unit)
{
	if (unit.length == 0 || pin_slice_is(unit, "b") || pin_slice_is(unit, "bytes"))
		return 1;
	const char *letter = memchr(unit_letters, lower(*unit.start), sizeof(unit_letters));

	drop(&unit, 1);
	pin_slice_drop_prefix(&unit, "i");
	pin_slice_drop_prefix(&unit, "b");
	return letter && unit.length == 0 ? PIN_KIB << 10 * (letter - unit_letters) : 0;
}

bool pin_parse_size(struct pin_slice text, size_t *bytes)
{
	size_t digits;
	size_t scale;
	__uint128_t result;

	if (!take_number(&text, &digits, &scale))
		return false;
	if (pin_slice_is(text, "%")) {
		if (digits > (__uint128_t)scale * 100)
			return false;
		result = (__uint128_t)digits * pin_usable_memory() / scale / 100;
	} else {
		size_t unit = unit_bytes(text);

		/* "1.500" may be meant as 1500, and half a byte means nothing. */
		if (unit == 0 || (unit == 1 && scale != 1))
			return false;
		result = (__uint128_t)digits * unit / scale;
	}
	if (result > SIZE_MAX)
		return false;
	*bytes = (size_t)result;
	return true;
}

bool pin_parse_duration(struct pin_slice text, uint64_t *nanoseconds)
{
	static const struct {
		const char *name;
		uint64_t length;
	} units[] = { { "ms", PIN_MILLISECOND },
		      { "s", PIN_SECOND },
		      { "min", 60 * PIN_SECOND },
		      { "h", 3600 * PIN_SECOND } };
	size_t digits;
	size_t scale;

	if (!take_number(&text, &digits, &scale))
		return false;
	for (size_t i = 0; i < PIN_COUNT_OF(units); i++) {
		__uint128_t length = (__uint128_t)digits * units[i].length / scale;

		/* The bound leaves room to add it to a clock. */
		if (length <= INT64_MAX &&
		    (text.length ? pin_slice_is(text, units[i].name) : digits == 0)) {
			*nanoseconds = (uint64_t)length;
			return true;
		}
	}
	return false;
}

struct pin_size_text pin_format_size(size_t bytes)
{
	struct pin_size_text out;

	if (bytes < PIN_KIB) {
		snprintf(out.text, sizeof(out.text), "%zu B", bytes);
		return out;
	}
	unsigned int unit = pin_log2(bytes) / 10;
	unsigned int tenths = (unsigned int)((((__uint128_t)bytes * 20 >> 10 * unit) + 1) / 2);
	int letter = unit_letters[unit - 1] - 'a' + 'A';

	snprintf(out.text, sizeof(out.text), "%u%s%.0u %ciB", tenths / 10, tenths % 10 ? "." : "",
		 tenths % 10, letter);
	return out;
}

/* The length of the well-formed UTF-8 sequence at `text`, or 0. */
static size_t sequence_length(const unsigned char *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };

	if (*text < 0x80)
		return 1;
	if (*text < 0xc0 || *text >= 0xf8)
		return 0;
	size_t length = 2U + (*text >= 0xe0) + (*text >= 0xf0);
	uint32_t point = *text & (0x7fU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (text[i] & 0x3fU);
	}
	bool is_surrogate = point >= 0xd800 && point <= 0xdfff;

	return point < smallest[length] || point > 0x10ffff || is_surrogate ? 0 : length;
}

void pin_escape_json(char *out, size_t size, const char *text)
{
	size_t used = 0;

	while (*text) {
		unsigned char c = (unsigned char)*text;
		size_t length = sequence_length((const unsigned char *)text);
		char piece[sizeof("\\u0000")];

		if (length == 0 || c < ' ')
			snprintf(piece, sizeof(piece), "\\u%04x", length ? c : 0xfffd);
		else if (c == '"' || c == '\\')
			snprintf(piece, sizeof(piece), "\\%c", c);
		else
			*(char *)mempcpy(piece, text, length) = '\0';
		if (used + strlen(piece) >= size)
			break;
		used = (size_t)(stpcpy(out + used, piece) - out);
		text += pin_max(length, 1);
	}
	out[used] = '\0';
}
