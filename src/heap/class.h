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

extern const uint16_t pin_class_sizes[PIN_CLASS_COUNT];

#define PIN_SIZE_STEPS (PIN_SMALL_MOST / PIN_LEAST_ALIGNMENT + 1)

/* From a size's step to its class.  Each class takes pages of its own, so a small pool uses the
 * second table, which up to 2 KiB has only the powers of two from 32. */
extern const uint8_t pin_fine_classes[PIN_SIZE_STEPS];
extern const uint8_t pin_coarse_classes[PIN_SIZE_STEPS];

#define PIN_LEAST_COARSE ((size_t)32)

PIN_INLINE size_t pin_size_step(size_t size)
{
	return (size + PIN_LEAST_ALIGNMENT - 1) / PIN_LEAST_ALIGNMENT;
}

static inline unsigned int pin_class_of(size_t size)
{
	return pin_fine_classes[pin_size_step(size)];
}

static inline size_t pin_class_size(unsigned int size_class)
{
	return pin_class_sizes[size_class];
}

#endif
