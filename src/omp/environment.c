/* environment.c - read OMP_ALLOCATOR.
 *
 * libgomp 12 cannot parse traits, and libomp loses the one that follows "pinned=". */
#include "omp/environment.h"

#include "api/frontend.h"

#include <stdlib.h>
#include <string.h>

struct word {
	const char *text; /* NULL ends a list */
	uintptr_t number;
};

static const char blanks[] = " \t\n\r";

static const struct word allocators[] = {
	{ "omp_default_mem_alloc", OMP_DEFAULT_MEM_ALLOC },
	{ "omp_large_cap_mem_alloc", 2 },
	{ "omp_const_mem_alloc", 3 },
	{ "omp_high_bw_mem_alloc", 4 },
	{ "omp_low_lat_mem_alloc", 5 },
	{ "omp_cgroup_mem_alloc", 6 },
	{ "omp_pteam_mem_alloc", 7 },
	{ "omp_thread_mem_alloc", 8 },
	{ "ompx_gnu_pinned_mem_alloc", OMP_GNU_PINNED_MEM_ALLOC },
	{ NULL, 0 },
};

static const struct word spaces[] = {
	{ "omp_default_mem_space", OMP_DEFAULT_MEM_SPACE },
	{ "omp_large_cap_mem_space", OMP_LARGE_CAP_MEM_SPACE },
	{ "omp_const_mem_space", 2 },
	{ "omp_high_bw_mem_space", OMP_HIGH_BW_MEM_SPACE },
	{ "omp_low_lat_mem_space", 4 },
	{ NULL, 0 },
};

static const struct word keys[] = {
	{ "sync_hint", PIN_ATK_SYNC_HINT },
	{ "alignment", PIN_ATK_ALIGNMENT },
	{ "access", PIN_ATK_ACCESS },
	{ "pool_size", PIN_ATK_POOL_SIZE },
	{ "fallback", PIN_ATK_FALLBACK },
	{ "fb_data", PIN_ATK_FB_DATA },
	{ "pinned", PIN_ATK_PINNED },
	{ "partition", PIN_ATK_PARTITION },
	{ "pin_device", PIN_ATK_PIN_DEVICE },
	{ "preferred_device", PIN_ATK_PREFERRED_DEVICE },
	{ "target_access", OMP_ATK_TARGET_ACCESS },
	{ "atomic_scope", OMP_ATK_ATOMIC_SCOPE },
	{ "part_size", PIN_ATK_PART_SIZE },
	{ NULL, 0 },
};

/* No two share a number, so creating the allocator catches a value under the wrong key. */
static const struct word values[] = {
	{ "default", PIN_ATV_DEFAULT },
	{ "contended", PIN_ATV_CONTENDED },
	{ "uncontended", PIN_ATV_UNCONTENDED },
	{ "serialized", PIN_ATV_SERIALIZED },
	{ "private", PIN_ATV_PRIVATE },
	{ "device", PIN_ATV_DEVICE },
	{ "thread", PIN_ATV_THREAD },
	{ "pteam", PIN_ATV_PTEAM },
	{ "cgroup", PIN_ATV_CGROUP },
	{ "default_mem_fb", PIN_ATV_DEFAULT_MEM_FB },
	{ "null_fb", PIN_ATV_NULL_FB },
	{ "abort_fb", PIN_ATV_ABORT_FB },
	{ "allocator_fb", PIN_ATV_ALLOCATOR_FB },
	{ "environment", PIN_ATV_ENVIRONMENT },
	{ "nearest", PIN_ATV_NEAREST },
	{ "blocked", PIN_ATV_BLOCKED },
	{ "interleaved", PIN_ATV_INTERLEAVED },
	{ "all", PIN_ATV_ALL },
	{ "single", OMP_ATV_SINGLE },
	{ "multiple", OMP_ATV_MULTIPLE },
	{ "memspace", PIN_ATV_MEMSPACE },
	{ NULL, 0 },
};

/* Each take_ function moves the cursor past what it recognises and the blanks that follow. */
static void advance(const char **cursor, size_t length)
{
	*cursor += length;
	*cursor += strspn(*cursor, blanks);
}

static size_t token_length(const char *text)
{
	return strcspn(text, ":=, \t\n\r");
}

static bool take_mark(const char **cursor, char mark)
{
	if (**cursor != mark)
		return false;
	advance(cursor, 1);
	return true;
}

static bool take_word(const char **cursor, const struct word *word, uintptr_t *number)
{
	size_t length = token_length(*cursor);

	for (; word->text; word++) {
		if (strlen(word->text) == length && strncasecmp(*cursor, word->text, length) == 0) {
			*number = word->number;
			advance(cursor, length);
			return true;
		}
	}
	return false;
}

/* Reads all up to the next comma as pinalloc reads its own settings. */
static bool take_quantity(const char **cursor, omp_trait_t *trait)
{
	struct pin_slice text = { *cursor, strcspn(*cursor, ",") };
	size_t number;
	bool flag;

	while (text.length && strchr(blanks, text.start[text.length - 1]))
		text.length--;
	if (trait->key == PIN_ATK_PINNED ? !pin_parse_bool(text, &flag)
					 : !pin_parse_size(text, &number))
		return false;
	trait->value = trait->key == PIN_ATK_PINNED ? flag : number;
	advance(cursor, text.length);
	return true;
}

static bool take_value(const char **cursor, omp_trait_t *trait)
{
	switch (trait->key) {
	case PIN_ATK_FB_DATA:
		return take_word(cursor, allocators, &trait->value);
	case PIN_ATK_PINNED:
	case PIN_ATK_ALIGNMENT:
	case PIN_ATK_POOL_SIZE:
	case PIN_ATK_PIN_DEVICE:
	case PIN_ATK_PREFERRED_DEVICE:
	case PIN_ATK_PART_SIZE:
		return take_quantity(cursor, trait);
	default:
		return take_word(cursor, values, &trait->value);
	}
}

static bool take_trait(const char **cursor, struct pin_omp_setting *setting)
{
	uintptr_t key;

	if (setting->ntraits == PIN_OMP_KEY_LIMIT || !take_word(cursor, keys, &key))
		return false;
	omp_trait_t *trait = &setting->traits[setting->ntraits++];

	trait->key = (int)key;
	return take_mark(cursor, '=') && take_value(cursor, trait);
}

static bool take_allocator(const char **cursor, struct pin_omp_setting *setting)
{
	if (take_word(cursor, allocators, &setting->predefined))
		return true;
	if (!take_word(cursor, spaces, &setting->space) || !take_mark(cursor, ':'))
		return false;
	do {
		if (!take_trait(cursor, setting))
			return false;
	} while (take_mark(cursor, ','));
	return true;
}

bool pin_omp_read_setting(struct pin_omp_setting *setting)
{
	const char *cursor = secure_getenv("OMP_ALLOCATOR");

	*setting = (struct pin_omp_setting){ .predefined = OMP_NULL_ALLOCATOR };
	if (!cursor || !strcasestr(cursor, "pinned"))
		return false;
	advance(&cursor, 0);
	if (!take_allocator(&cursor, setting) || *cursor) {
		setting->mistake = cursor;
		return false;
	}
	struct pin_omp_traits traits = pin_omp_read_traits(setting->ntraits, setting->traits);

	return setting->predefined == OMP_GNU_PINNED_MEM_ALLOC ||
	       traits.value[PIN_ATK_PINNED] == PIN_ATV_TRUE ||
	       traits.value[PIN_ATK_FB_DATA] == OMP_GNU_PINNED_MEM_ALLOC;
}
