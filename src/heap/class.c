/* class.c - the size of each class, and the class of each size. */
#include "heap/class.h"

/* clang-format off */
#define EIGHT(entry, first) \
	entry((first) + 0), entry((first) + 1), entry((first) + 2), entry((first) + 3), \
	entry((first) + 4), entry((first) + 5), entry((first) + 6), entry((first) + 7)
#define FROM_2_KIB(entry) EIGHT(entry, 40), EIGHT(entry, 48), EIGHT(entry, 56), EIGHT(entry, 64)

#define UNITS(size_class) (PIN_CLASS_SIZE(size_class) / PIN_LEAST_ALIGNMENT)
#define SIZES(size_class) [UNITS((size_class) - 1) + 1 ... UNITS(size_class)] = (size_class)

#define MERGED(below, size_class) [UNITS(below) + 1 ... UNITS(size_class)] = (size_class)

const uint16_t pin_class_sizes[] = {
	EIGHT(PIN_CLASS_SIZE, 0), EIGHT(PIN_CLASS_SIZE, 8), EIGHT(PIN_CLASS_SIZE, 16),
	EIGHT(PIN_CLASS_SIZE, 24), EIGHT(PIN_CLASS_SIZE, 32), FROM_2_KIB(PIN_CLASS_SIZE)
};

const uint8_t pin_fine_classes[] = {
	0, 0, 1, 2, 3, 4, 5, 6, 7,
	EIGHT(SIZES, 8), EIGHT(SIZES, 16), EIGHT(SIZES, 24), EIGHT(SIZES, 32), FROM_2_KIB(SIZES)
};

const uint8_t pin_coarse_classes[] = {
	1, 1, 1, MERGED(1, 3), MERGED(3, 7),
	MERGED(7, 15), MERGED(15, 23), MERGED(23, 31), MERGED(31, 39), FROM_2_KIB(SIZES)
};
/* clang-format on */
