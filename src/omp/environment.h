/* environment.h - read OMP_ALLOCATOR. */
#ifndef PIN_OMP_ENVIRONMENT_H
#define PIN_OMP_ENVIRONMENT_H

#include "omp/traits.h"

struct pin_omp_setting {
	omp_handle_t predefined; /* or the null handle, and then the rest applies */
	omp_space_t space;
	int ntraits;
	omp_trait_t traits[PIN_OMP_KEY_LIMIT];
	const char *mistake; /* where the text stops making sense, or NULL */
};

/* True if OMP_ALLOCATOR is well formed and asks for pinned memory, first or as its fallback.
 * A value that does not speak of pinning is the runtime's business, and has no mistake. */
bool pin_omp_read_setting(struct pin_omp_setting *setting);

#endif
