/* natives.h - the allocators of pinalloc's behind an OpenMP allocator that needs several.
 *
 * With access=thread, each thread has a pool_size of its own.  Host memory comes from the driver
 * once the program has a GPU. */
#ifndef PIN_OMP_NATIVES_H
#define PIN_OMP_NATIVES_H

#include "omp/allocator.h"

bool pin_omp_counts_by_thread(const struct pin_omp_traits *traits);

/* The one for this thread's request, which is made on first use.  If NULL, pin_last_error() says
 * why. */
pin_allocator_t *pin_omp_native_for(const struct pin_omp_allocator *allocator, bool is_drivers);

/* With all their blocks. */
void pin_omp_destroy_natives(struct pin_omp_allocator *allocator);

#endif
