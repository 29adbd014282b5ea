/* parsers.c - fuzz whatever reads the user's text. */
#include "fuzz.h"

#include "api/traits.h"
#include "base/settings.h"
#include "base/text.h"
#include "omp/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TRAITS = 20, JSON_SIZE = 24 };

/* In the order of struct pin_traits. */
static const pin_trait_key_t keys[] = {
	PIN_ATK_SYNC_HINT,  PIN_ATK_ALIGNMENT,        PIN_ATK_ACCESS,    PIN_ATK_POOL_SIZE,
	PIN_ATK_FALLBACK,   PIN_ATK_FB_DATA,          PIN_ATK_PINNED,    PIN_ATK_PARTITION,
	PIN_ATK_PIN_DEVICE, PIN_ATK_PREFERRED_DEVICE, PIN_ATK_PART_SIZE, PIN_ATK_NUMA_NODE,
	PIN_ATK_HUGE_PAGES, PIN_ATK_METHOD,           PIN_ATK_FORK
};

static void check_error(const struct pin_error *error, const char *subject)
{
	expect(error->code == EINVAL && strstr(error->text, subject));
}

/* A plain number must be what strtoull finds, and a size must survive being printed. */
static void check_size(const char *text)
{
	size_t bytes = 0;
	size_t again = 0;
	bool is_size = pin_parse_size(pin_slice_of(text), &bytes);

	if (*text && !text[strspn(text, "0123456789")]) {
		errno = 0;
		size_t plain = strtoull(text, NULL, 10);

		expect(is_size == (errno == 0) && (!is_size || bytes == plain));
	}
	if (!is_size || bytes > SIZE_MAX / 2)
		return;
	expect(pin_parse_size(pin_slice_of(PIN_SIZE(bytes)), &again));
	expect(pin_max(bytes, again) - pin_min(bytes, again) <= bytes / 16);
}

static void check_json(const char *text)
{
	char json[JSON_SIZE];

	pin_escape_json(json, sizeof(json), text);
	for (const char *next = json; *next; next++) {
		expect((unsigned char)*next >= ' ' && *next != '"');
		if (*next == '\\') {
			next++;
			expect(*next == 'u' || *next == '"' || *next == '\\');
		}
	}
}

static void check_setting(const char *name, const char *value)
{
	static const struct pin_settings untouched;
	static struct pin_settings settings;
	struct pin_error error;

	memset(&settings, 0, sizeof(settings));
	if (pin_settings_apply(&settings, name, value, &error))
		return;
	check_error(&error, name);
	expect(memcmp((const char *)&settings, (const char *)&untouched, sizeof(settings)) == 0);
}

void fuzz_settings(struct input input)
{
	static const char *const names[] = { "PINALLOC_MAX", "PINALLOC_METHOD", "PINALLOC_STRICT",
					     "PINALLOC_TRACE", "PINALLOC_UNHEARD_OF" };

	check_size(input.text);
	check_json(input.text);
	for (size_t i = 0; i < PIN_COUNT_OF(names); i++)
		check_setting(names[i], input.text);
}

/* What was accepted once must be accepted again as a list, and mean the same. */
static void check_as_list(const struct pin_traits *traits)
{
	pin_trait_t list[PIN_COUNT_OF(keys)];
	uintptr_t values[PIN_COUNT_OF(keys)];
	struct pin_traits again;
	struct pin_error error;

	_Static_assert(sizeof(values) == offsetof(struct pin_traits, unit),
		       "every trait of an allocator has a key");
	memcpy(values, traits, sizeof(values));
	for (size_t i = 0; i < PIN_COUNT_OF(keys); i++)
		list[i] = (pin_trait_t){ keys[i], values[i] };
	expect(pin_traits_read(&again, PIN_FOR_ALLOCATOR, PIN_COUNT_OF(keys), list, &error));
	expect(memcmp(&again, traits, sizeof(again)) == 0);
	expect(!pin_is_given(traits->alignment) || pin_is_power_of_two(traits->alignment));
}

void fuzz_traits(struct input input)
{
	pin_trait_t list[MOST_TRAITS];
	struct pin_traits traits;
	struct pin_error error;
	int count = 0;

	if (pin_traits_parse(&traits, input.text, &error))
		check_as_list(&traits);
	else
		check_error(&error, "trait");
	for (; input.size > 0 && count < MOST_TRAITS; count++) {
		list[count].key = (pin_trait_key_t)take_number(&input, 2);
		list[count].value = take_number(&input, sizeof(uintptr_t));
	}
	if (pin_traits_read(&traits, PIN_FOR_ALLOCATOR, count, list, &error))
		check_as_list(&traits);
	else
		check_error(&error, "trait");
}

/* putenv, since setenv keeps a copy of every value. */
void fuzz_omp_allocator(struct input input)
{
	static const char prefix[] = "OMP_ALLOCATOR=";
	char *entry = malloc(sizeof(prefix) + strlen(input.text));
	struct pin_omp_setting setting;

	expect(entry);
	const char *end = stpcpy(stpcpy(entry, prefix), input.text);

	putenv(entry);
	bool asks_for_pinning = pin_omp_read_setting(&setting);

	expect(setting.ntraits >= 0 && setting.ntraits <= PIN_OMP_KEY_LIMIT);
	expect(!asks_for_pinning || (!setting.mistake && strcasestr(input.text, "pinned")));
	expect(!setting.mistake || (setting.mistake > entry && setting.mistake <= end));
	unsetenv("OMP_ALLOCATOR");
	free(entry);
}
