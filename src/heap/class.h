/* class.h - the sizes of small blocks: steps of 16 up to 256, then eight to each doubling.
 *
 * A size that is a multiple of an alignment rounds up to a class that is one too. */
#ifndef PIN_CLASS_H
#define PIN_CLASS_H

#include "base/compiler.h"

#define PIN_LEAST_ALIGNMENT ((size_t)16)
#define PIN_SMALL_MOST (32 * PIN_KIB)
#define PIN_CLASS_COUNT 72

#define PIN_CLASS_SIZE(size_class)                          \
	((size_class) < 8                                   \
		 ? ((size_class) + 1) * PIN_LEAST_ALIGNMENT \
		 : ((size_class) % 8 + 9) * (PIN_LEAST_ALIGNMENT / 2) << (size_class) / 8)

struct pin_class_tables {
	/* For an offset into a slab, the upper half of offset * reciprocal is the block's index,
	 * and the lower half is below the reciprocal exactly when a block starts there. */
	uint32_t reciprocals[PIN_CLASS_COUNT];
	uint8_t by_size[PIN_SMALL_MOST / PIN_LEAST_ALIGNMENT + 1]; /* in units of 16 bytes */
};

/* Each library with a fast path has its own copy. */
extern __attribute__((visibility("hidden"))) const struct pin_class_tables pin_classes;

PIN_INLINE unsigned int pin_class_of(size_t size)
{
	return pin_classes.by_size[(size + PIN_LEAST_ALIGNMENT - 1) / PIN_LEAST_ALIGNMENT];
}

static inline size_t pin_class_size(unsigned int size_class)
{
	return PIN_CLASS_SIZE(size_class);
}

#endif
