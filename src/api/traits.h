/* traits.h - check traits, and read them from text. */
#ifndef PIN_TRAITS_H
#define PIN_TRAITS_H

#include "base/error.h"

#include <pinalloc.h>

/* Each is the value given, or PIN_ATV_DEFAULT. */
struct pin_traits {
	uintptr_t sync_hint;
	uintptr_t alignment;
	uintptr_t access;
	uintptr_t pool_size;
	uintptr_t fallback;
	uintptr_t fb_data;
	uintptr_t pinned;
	uintptr_t partition;
	uintptr_t pin_device;
	uintptr_t preferred_device;
	uintptr_t part_size;
	uintptr_t numa_node;
	uintptr_t huge_pages;
	uintptr_t method;
	uintptr_t fork;
	uintptr_t unit;
	uintptr_t background;
	uintptr_t read_only;
};

enum pin_trait_user { PIN_FOR_ALLOCATOR = 1, PIN_FOR_SEGMENT = 2 };

static inline bool pin_is_given(uintptr_t value)
{
	return value != PIN_ATV_DEFAULT;
}

/* These check all that can be checked without looking at the machine. */
bool pin_traits_read(struct pin_traits *traits, enum pin_trait_user user, int count,
		     const pin_trait_t list[], struct pin_error *error);

/* "trait=value,trait=value", for an allocator. */
bool pin_traits_parse(struct pin_traits *traits, const char *text, struct pin_error *error);

#endif
