/* default.h - the default allocator, which a null handle stands for.
 *
 * The runtime keeps it, so that teams and tasks inherit it by the runtime's rules.  All that is
 * added is a renaming: where the runtime has the value that threads start with, the program sees
 * the allocator of OMP_ALLOCATOR.  That reaches every thread, also one that no team created. */
#ifndef PIN_OMP_DEFAULT_H
#define PIN_OMP_DEFAULT_H

#include "base/compiler.h"
#include "omp/runtime.h"

struct pin_omp_renaming {
	atomic_bool ready;    /* the rest is constant from then on */
	omp_handle_t initial; /* what the runtime starts each thread with */
	omp_handle_t chosen;  /* what the program sees in its place */
	omp_handle_t alias;   /* what the runtime keeps when the program sets `initial` */
};

extern __attribute__((visibility("hidden"))) struct pin_omp_renaming pin_omp_renaming;

__attribute__((cold)) void pin_omp_choose_default(void);

void pin_omp_set_default(omp_handle_t handle);

static inline omp_handle_t pin_omp_default(void)
{
	/* Acquire, paired with the release in choose_once(). */
	if (!atomic_load_explicit(&pin_omp_renaming.ready, memory_order_acquire))
		pin_omp_choose_default();
	omp_handle_t kept = REAL(omp_get_default_allocator)();

	if (kept == pin_omp_renaming.initial)
		return pin_omp_renaming.chosen;
	return kept == pin_omp_renaming.alias ? pin_omp_renaming.initial : kept;
}

static inline omp_handle_t pin_omp_resolve(omp_handle_t handle)
{
	return likely(handle != OMP_NULL_ALLOCATOR) ? handle : pin_omp_default();
}

#endif
