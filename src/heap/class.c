/* class.c - the table from sizes to classes. */
#include "heap/class.h"

/* The class whose sizes, in units of 16 bytes, lie above (8 + nth) * step. */
#define CLASS(step, nth, first) \
	[(8 + (nth)) * (step) + 1 ...(9 + (nth)) * (step)] = ((first) + (nth))
#define DOUBLING(step, first)                                                        \
	CLASS(step, 0, first), CLASS(step, 1, first), CLASS(step, 2, first),         \
		CLASS(step, 3, first), CLASS(step, 4, first), CLASS(step, 5, first), \
		CLASS(step, 6, first), CLASS(step, 7, first)

/* clang-format off */
const uint8_t pin_class_table[] = {
	0, 0, 1, 2, 3, 4, 5, 6, 7,
	DOUBLING(1, 8), DOUBLING(2, 16), DOUBLING(4, 24), DOUBLING(8, 32),
	DOUBLING(16, 40), DOUBLING(32, 48), DOUBLING(64, 56), DOUBLING(128, 64),
};
/* clang-format on */
