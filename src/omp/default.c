/* default.c - make the allocator of OMP_ALLOCATOR the default one, on every runtime. */
#include "omp/default.h"

#include "api/frontend.h"
#include "omp/allocator.h"
#include "omp/environment.h"

#include <pthread.h>

struct pin_omp_renaming pin_omp_renaming;

/* The null handle leaves the default to the runtime. */
static omp_handle_t allocator_of_environment(void)
{
	struct pin_omp_setting setting;

	if (!pin_omp_read_setting(&setting)) {
		if (setting.mistake)
			pin_warn("OMP_ALLOCATOR is left to the OpenMP runtime: "
				 "it is not of the form space:trait=value,... at \"%s\"",
				 *setting.mistake ? setting.mistake : "its end");
		return OMP_NULL_ALLOCATOR;
	}
	if (setting.predefined != OMP_NULL_ALLOCATOR)
		return setting.predefined;
	omp_handle_t handle = pin_omp_init_allocator(PIN_OMP_NO_THREAD, setting.space,
						     setting.ntraits, setting.traits);

	if (handle == OMP_NULL_ALLOCATOR)
		pin_warn("OMP_ALLOCATOR cannot be honoured, "
			 "so the default allocator is not pinned");
	return handle;
}

/* Runs before the program first sets the default, so the runtime still has its initial one. */
static void choose_once(void)
{
	struct pin_omp_renaming *renaming = &pin_omp_renaming;
	omp_handle_t initial = REAL(omp_get_default_allocator)();
	omp_handle_t chosen = allocator_of_environment();

	renaming->initial = renaming->chosen = renaming->alias = initial;
	if (chosen != OMP_NULL_ALLOCATOR && chosen != initial) {
		renaming->chosen = chosen;
		renaming->alias =
			pin_omp_init_allocator(PIN_OMP_NO_THREAD, OMP_DEFAULT_MEM_SPACE, 0, NULL);
	}
	atomic_store_explicit(&renaming->ready, true, memory_order_release);
}

void pin_omp_choose_default(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, choose_once);
}

void pin_omp_set_default(omp_handle_t handle)
{
	pin_omp_choose_default();
	if (handle == OMP_NULL_ALLOCATOR) /* as both runtimes do */
		handle = OMP_DEFAULT_MEM_ALLOC;
	if (handle == pin_omp_renaming.initial)
		handle = pin_omp_renaming.alias;
	REAL(omp_set_default_allocator)(handle);
}
