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
};

static inline bool pin_is_given(uintptr_t value)
{
	return value != PIN_ATV_DEFAULT;
}

/* These check all that can be checked without looking at the machine. */
bool pin_traits_read(struct pin_traits *traits, int count, const pin_trait_t list[],
		     struct pin_error *error);

/* "trait=value,trait=value" */
bool pin_traits_parse(struct pin_traits *traits, const char *text, struct pin_error *error);

#endif
