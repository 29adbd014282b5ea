/* traits.c - check traits, and read them from text. */
#include "api/traits.h"

#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct word {
	const char *name;
	uintptr_t value;
};

#define WORDS(...) ((const struct word[]){ __VA_ARGS__, { NULL, 0 } })
#define TRAIT(field, key, users) #field, offsetof(struct pin_traits, field), key, users
#define TRUE_OR_FALSE WORDS({ "true", PIN_ATV_TRUE }, { "false", PIN_ATV_FALSE })

enum { ALLOCATOR = PIN_FOR_ALLOCATOR, SEGMENT = PIN_FOR_SEGMENT, BOTH = ALLOCATOR | SEGMENT };

enum value_kind { WORD, BYTES, NUMBER, HANDLE };

static const struct trait {
	const char *name;
	size_t offset;
	pin_trait_key_t key;
	unsigned int users;
	enum value_kind kind;
	const struct word *words;
} known[] = {
	{ TRAIT(sync_hint, PIN_ATK_SYNC_HINT, ALLOCATOR), WORD,
	  WORDS({ "contended", PIN_ATV_CONTENDED }, { "uncontended", PIN_ATV_UNCONTENDED },
		{ "serialized", PIN_ATV_SERIALIZED }, { "private", PIN_ATV_PRIVATE }) },
	{ TRAIT(alignment, PIN_ATK_ALIGNMENT, ALLOCATOR), BYTES, NULL },
	{ TRAIT(access, PIN_ATK_ACCESS, ALLOCATOR), WORD,
	  WORDS({ "all", PIN_ATV_ALL }, { "memspace", PIN_ATV_MEMSPACE },
		{ "device", PIN_ATV_DEVICE }, { "cgroup", PIN_ATV_CGROUP },
		{ "pteam", PIN_ATV_PTEAM }, { "thread", PIN_ATV_THREAD }) },
	{ TRAIT(pool_size, PIN_ATK_POOL_SIZE, ALLOCATOR), BYTES, NULL },
	{ TRAIT(fallback, PIN_ATK_FALLBACK, ALLOCATOR), WORD,
	  WORDS({ "null_fb", PIN_ATV_NULL_FB }, { "default_mem_fb", PIN_ATV_DEFAULT_MEM_FB },
		{ "abort_fb", PIN_ATV_ABORT_FB }, { "allocator_fb", PIN_ATV_ALLOCATOR_FB }) },
	{ TRAIT(fb_data, PIN_ATK_FB_DATA, ALLOCATOR), HANDLE, NULL },
	{ TRAIT(pinned, PIN_ATK_PINNED, BOTH), WORD, TRUE_OR_FALSE },
	{ TRAIT(partition, PIN_ATK_PARTITION, BOTH), WORD,
	  WORDS({ "environment", PIN_ATV_ENVIRONMENT }, { "nearest", PIN_ATV_NEAREST },
		{ "blocked", PIN_ATV_BLOCKED }, { "interleaved", PIN_ATV_INTERLEAVED }) },
	{ TRAIT(pin_device, PIN_ATK_PIN_DEVICE, BOTH), NUMBER, NULL },
	{ TRAIT(preferred_device, PIN_ATK_PREFERRED_DEVICE, BOTH), NUMBER, NULL },
	{ TRAIT(part_size, PIN_ATK_PART_SIZE, BOTH), BYTES, NULL },
	{ TRAIT(numa_node, PIN_ATK_NUMA_NODE, BOTH), NUMBER, NULL },
	{ TRAIT(huge_pages, PIN_ATK_HUGE_PAGES, BOTH), WORD,
	  WORDS({ "off", PIN_ATV_HUGE_OFF }, { "transparent", PIN_ATV_HUGE_TRANSPARENT },
		{ "hugetlb", PIN_ATV_HUGE_HUGETLB }, { "hugetlb_1g", PIN_ATV_HUGE_HUGETLB_1G }) },
	{ TRAIT(method, PIN_ATK_METHOD, ALLOCATOR), WORD,
	  WORDS({ "driver", PIN_ATV_METHOD_DRIVER }, { "register", PIN_ATV_METHOD_REGISTER }) },
	{ TRAIT(fork, PIN_ATK_FORK, BOTH), WORD,
	  WORDS({ "copy", PIN_ATV_FORK_COPY }, { "omit", PIN_ATV_FORK_OMIT },
		{ "any", PIN_ATV_FORK_ANY }) },
	{ TRAIT(unit, PIN_ATK_UNIT, SEGMENT), BYTES, NULL },
	{ TRAIT(background, PIN_ATK_BACKGROUND, SEGMENT), WORD, TRUE_OR_FALSE },
	{ TRAIT(read_only, PIN_ATK_READ_ONLY, SEGMENT), WORD, TRUE_OR_FALSE },
};

_Static_assert(PIN_COUNT_OF(known) * sizeof(uintptr_t) == sizeof(struct pin_traits),
	       "every trait has a row");

static bool is_valid(const struct trait *trait, uintptr_t value)
{
	if (trait->key == PIN_ATK_ALIGNMENT)
		return pin_is_power_of_two(value);
	if (trait->kind != WORD)
		return trait->kind == NUMBER ? value <= INT_MAX
					     : trait->kind == HANDLE || value > 0;
	for (const struct word *word = trait->words; word->name; word++)
		if (word->value == value)
			return true;
	return false;
}

static bool refuse_value(const struct trait *trait, struct pin_slice value, struct pin_error *error)
{
	static const char *const expected[] = { [WORD] = "one of ",
						[BYTES] = "a size above 0",
						[NUMBER] = "a number from 0 up",
						[HANDLE] = "an allocator, which text cannot name" };
	char words[128] = "";

	for (const struct word *word = trait->words; word && word->name; word++)
		snprintf(words + strlen(words), sizeof(words) - strlen(words), "%s%s", word->name,
			 word[1].name ? ", " : "");
	return pin_fail(error, EINVAL, "trait %s: %.*s is not %s%s", trait->name,
			(int)pin_min(value.length, 60), value.start,
			trait->key == PIN_ATK_ALIGNMENT ? "a power of two" : expected[trait->kind],
			words);
}

static bool is_for(const struct trait *trait, enum pin_trait_user user, struct pin_error *error)
{
	return trait->users & user ||
	       pin_fail(error, EINVAL, "trait %s is only for %s", trait->name,
			user == PIN_FOR_SEGMENT ? "allocators" : "segments");
}

static bool set_trait(struct pin_traits *traits, uint32_t *seen, const struct trait *trait,
		      uintptr_t value, struct pin_error *error)
{
	char number[sizeof("-9223372036854775808")];

	if (*seen >> (trait - known) & 1)
		return pin_fail(error, EINVAL, "trait %s is given twice", trait->name);
	*seen |= 1U << (trait - known);
	memcpy((char *)traits + trait->offset, &value, sizeof(value));
	if (!pin_is_given(value) || is_valid(trait, value))
		return true;
	snprintf(number, sizeof(number), "%" PRIdPTR, (intptr_t)value);
	return refuse_value(trait, pin_slice_of(number), error);
}

static const char *contradiction(const struct pin_traits *traits)
{
	bool has_fb_data = pin_is_given(traits->fb_data);
	bool has_device =
		pin_is_given(traits->pin_device) || pin_is_given(traits->preferred_device);
	bool is_spread =
		pin_is_given(traits->partition) && traits->partition != PIN_ATV_ENVIRONMENT;
	bool wants_huge = pin_is_given(traits->huge_pages);

	if (traits->fallback == PIN_ATV_ALLOCATOR_FB && !has_fb_data)
		return "fallback allocator_fb needs fb_data";
	if (traits->fallback != PIN_ATV_ALLOCATOR_FB && has_fb_data)
		return "fb_data needs fallback allocator_fb";
	if (pin_is_given(traits->part_size) && traits->partition != PIN_ATV_INTERLEAVED)
		return "part_size needs partition interleaved";
	if (pin_is_given(traits->pin_device) && pin_is_given(traits->preferred_device))
		return "pin_device and preferred_device exclude each other";
	if (pin_is_given(traits->numa_node) && (is_spread || has_device))
		return "numa_node excludes partition, pin_device and preferred_device";
	if (traits->pinned == PIN_ATV_FALSE &&
	    (pin_is_given(traits->method) || pin_is_given(traits->pin_device)))
		return "method and pin_device need pinned true";
	if (traits->pinned == PIN_ATV_FALSE && traits->background == PIN_ATV_TRUE)
		return "background needs pinned true";
	if (traits->method == PIN_ATV_METHOD_DRIVER &&
	    (wants_huge || traits->partition == PIN_ATV_BLOCKED || pin_is_given(traits->part_size)))
		return "method driver excludes huge_pages, part_size and partition blocked";
	return NULL;
}

static bool check_together(const struct pin_traits *traits, struct pin_error *error)
{
	return !contradiction(traits) || pin_fail(error, EINVAL, "trait %s", contradiction(traits));
}

bool pin_traits_read(struct pin_traits *traits, enum pin_trait_user user, int count,
		     const pin_trait_t list[], struct pin_error *error)
{
	uint32_t seen = 0;

	memset(traits, 0xff, sizeof(*traits));
	if (count < 0 || (count > 0 && !list))
		return pin_fail(error, EINVAL, "ntraits is %d%s", count,
				count < 0 ? ", which is negative" : ", but traits is null");
	for (int i = 0; i < count; i++) {
		const struct trait *trait = known;

		while (trait < known + PIN_COUNT_OF(known) && trait->key != list[i].key)
			trait++;
		if (trait == known + PIN_COUNT_OF(known))
			return pin_fail(error, EINVAL, "trait key %d is unknown", (int)list[i].key);
		if (!is_for(trait, user, error) ||
		    !set_trait(traits, &seen, trait, list[i].value, error))
			return false;
	}
	return check_together(traits, error);
}

static bool parse_word(const struct trait *trait, struct pin_slice text, uintptr_t *value)
{
	bool flag;

	if (pin_parse_bool(text, &flag) && trait->key == PIN_ATK_PINNED) {
		*value = flag;
		return true;
	}
	for (const struct word *word = trait->words; word->name; word++) {
		*value = word->value;
		if (pin_slice_is(text, word->name))
			return true;
	}
	return false;
}

static bool parse_value(const struct trait *trait, struct pin_slice text, uintptr_t *value)
{
	size_t number = 0;

	*value = PIN_ATV_DEFAULT;
	if (pin_slice_is(text, "default"))
		return true;
	if (trait->kind == WORD)
		return parse_word(trait, text, value);
	if (trait->kind == HANDLE || !pin_parse_size(text, &number))
		return false;
	*value = number;
	/* A count has no unit. */
	return pin_is_given(*value) &&
	       (trait->kind == BYTES || strspn(text.start, "0123456789") >= text.length);
}

bool pin_traits_parse(struct pin_traits *traits, const char *text, struct pin_error *error)
{
	struct pin_slice rest = pin_slice_of(text);
	uint32_t seen = 0;

	memset(traits, 0xff, sizeof(*traits));
	while (rest.length > 0) {
		struct pin_slice given = pin_slice_take(&rest, ',');
		struct pin_slice name = pin_slice_take(&given, '=');
		const struct trait *trait = known;
		uintptr_t value;

		if (name.length == 0 && given.length == 0)
			continue;
		while (trait < known + PIN_COUNT_OF(known) && !pin_slice_is(name, trait->name))
			trait++;
		if (trait == known + PIN_COUNT_OF(known))
			return pin_fail(error, EINVAL, "\"%.*s\" is not a trait",
					(int)pin_min(name.length, 60), name.start);
		if (!is_for(trait, PIN_FOR_ALLOCATOR, error))
			return false;
		if (given.length == 0)
			return pin_fail(error, EINVAL, "trait %s has no value", trait->name);
		if (!parse_value(trait, given, &value))
			return refuse_value(trait, given, error);
		if (!set_trait(traits, &seen, trait, value, error))
			return false;
	}
	return check_together(traits, error);
}
