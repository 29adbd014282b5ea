/* traits.h - turn OpenMP's allocator traits into pinalloc's. */
#ifndef PIN_OMP_TRAITS_H
#define PIN_OMP_TRAITS_H

#include "omp/abi.h"

#include <stdbool.h>

#define PIN_OMP_REFUSED "omp_init_allocator gives a null handle: "

enum { PIN_OMP_KEY_LIMIT = PIN_ATK_PART_SIZE + 1 };

struct pin_omp_traits {
	omp_space_t space;
	uintptr_t value[PIN_OMP_KEY_LIMIT]; /* by key; PIN_ATV_DEFAULT if not given */
	const omp_trait_t *unsupported;     /* one that cannot be honoured, or NULL */
};

/* As in the runtimes, the last value of a repeated key counts. */
struct pin_omp_traits pin_omp_read_traits(int count, const omp_trait_t list[]);

/* The fallback trait, with its default filled in. */
pin_trait_value_t pin_omp_fallback(const struct pin_omp_traits *traits);

/* Whether the traits make sense together.  If not, says why. */
bool pin_omp_check_traits(const struct pin_omp_traits *traits);

/* Whether the pin_device is one that we know.  If not, says so. */
bool pin_omp_check_device(const struct pin_omp_traits *traits);

/* An allocator of pinalloc's with these traits, but with no fallback.  With `is_drivers`, its
 * memory is the driver's own.  If NULL, pin_last_error() says why. */
pin_allocator_t *pin_omp_create_native(const struct pin_omp_traits *traits, bool is_drivers);

#endif
