/* class.c - the class of each size. */
#include "heap/class.h"

/* clang-format off */
#define EIGHT(entry, first) \
	entry((first) + 0), entry((first) + 1), entry((first) + 2), entry((first) + 3), \
	entry((first) + 4), entry((first) + 5), entry((first) + 6), entry((first) + 7)
#define FROM_EIGHT_UP(entry) \
	EIGHT(entry, 8), EIGHT(entry, 16), EIGHT(entry, 24), EIGHT(entry, 32), \
	EIGHT(entry, 40), EIGHT(entry, 48), EIGHT(entry, 56), EIGHT(entry, 64)

#define UNITS(size_class) (PIN_CLASS_SIZE(size_class) / PIN_LEAST_ALIGNMENT)
#define SIZES(size_class) [UNITS((size_class) - 1) + 1 ... UNITS(size_class)] = (size_class)

const uint8_t pin_classes_by_size[] = { 0, 0, 1, 2, 3, 4, 5, 6, 7, FROM_EIGHT_UP(SIZES) };
/* clang-format on */
