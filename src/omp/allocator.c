/* allocator.c - create and destroy the OpenMP allocators that this library serves. */
#include "omp/allocator.h"

#include "api/frontend.h"
#include "omp/devices.h"
#include "omp/natives.h"
#include "omp/runtime.h"
#include "omp/spaces.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

static omp_handle_t runtime_init(int thread, omp_space_t space, int ntraits,
				 const omp_trait_t list[])
{
	if (thread == PIN_OMP_NO_THREAD) {
		if (!pin_omp_runtime_is_llvm()) {
			/* Code that was built for libomp gets here if libgomp came first. */
			if (space == OMP_LLVM_DEFAULT_MEM_SPACE)
				space = OMP_DEFAULT_MEM_SPACE;
			return REAL(omp_init_allocator)(space, ntraits, list);
		}
		/* libomp's omp_init_allocator would come back here as __kmpc_init_allocator. */
		thread = REAL(__kmpc_global_thread_num)(NULL);
	}
	return REAL(__kmpc_init_allocator)(thread, space, ntraits, list);
}

static bool is_default_space(omp_space_t space)
{
	return space == OMP_DEFAULT_MEM_SPACE || space == OMP_LLVM_DEFAULT_MEM_SPACE;
}

static bool can_reach_pinned(const struct pin_omp_traits *traits)
{
	omp_handle_t fb_data = traits->value[PIN_ATK_FB_DATA];

	return traits->value[PIN_ATK_PINNED] == PIN_ATV_TRUE ||
	       (traits->value[PIN_ATK_FALLBACK] == PIN_ATV_ALLOCATOR_FB &&
		fb_data != OMP_NULL_ALLOCATOR && pin_omp_find(fb_data));
}

/* The runtime is told only what all of them accept, and must never follow a fallback itself. */
static omp_handle_t create_handle(int thread, omp_space_t space,
				  const struct pin_omp_traits *traits)
{
	static const int keys[] = { PIN_ATK_ALIGNMENT, PIN_ATK_POOL_SIZE, PIN_ATK_PARTITION };
	omp_trait_t list[1 + PIN_COUNT_OF(keys)] = { { PIN_ATK_FALLBACK, PIN_ATV_NULL_FB } };
	int count = 1;

	for (size_t i = 0; i < PIN_COUNT_OF(keys); i++) {
		if (traits->value[keys[i]] != PIN_ATV_DEFAULT)
			list[count++] = (omp_trait_t){ keys[i], traits->value[keys[i]] };
	}
	omp_handle_t handle = runtime_init(thread, space, count, list);

	if (handle == OMP_NULL_ALLOCATOR)
		pin_warn(PIN_OMP_REFUSED "the runtime has no such allocator in space %" PRIuPTR,
			 space);
	return handle;
}

static void unlist(const struct pin_omp_allocator *allocator)
{
	pin_omp_table_remove(allocator->handle);
	pin_omp_table_remove((uintptr_t)allocator->native);
}

/* Puts a copy in the table.  The handle comes last, as it makes the allocator usable. */
static bool list_copy(const struct pin_omp_allocator *model)
{
	struct pin_omp_allocator *allocator = malloc(sizeof(*allocator));

	if (allocator) {
		*allocator = *model;
		if ((!model->native || pin_omp_table_add((uintptr_t)model->native, allocator)) &&
		    pin_omp_table_add(model->handle, allocator))
			return true;
	}
	unlist(model);
	free(allocator);
	return false;
}

static struct pin_omp_allocator model_of(const struct pin_omp_traits *traits)
{
	uintptr_t alignment = traits->value[PIN_ATK_ALIGNMENT];

	return (struct pin_omp_allocator){
		.alignment = alignment == PIN_ATV_DEFAULT ? 1 : alignment,
		.fallback = pin_omp_fallback(traits),
		.fb_data = traits->value[PIN_ATK_FB_DATA],
		.is_host_memory = traits->space == OMP_LLVM_TARGET_HOST_MEM_SPACE,
		.traits = *traits,
	};
}

/* An allocator that needs several native ones makes them later, so its first only tries the traits.
 */
static bool add_native(struct pin_omp_allocator *allocator)
{
	pin_allocator_t *native = pin_omp_create_native(&allocator->traits, false);

	if (allocator->is_host_memory || pin_omp_counts_by_thread(&allocator->traits))
		pin_destroy_allocator(native);
	else
		allocator->native = native;
	return native;
}

static omp_handle_t create(int thread, const struct pin_omp_traits *traits)
{
	struct pin_omp_allocator allocator = model_of(traits);
	struct pin_nodes nodes;
	bool has_nodes = pin_omp_find_nodes(traits->space, &nodes);

	pin_omp_devices_set_up();
	/* Unpinned memory comes from pinalloc too where it can, because then a block leads back
	 * to its allocator and its fallback.  Only the runtime has the special spaces. */
	allocator.is_runtimes = traits->value[PIN_ATK_PINNED] != PIN_ATV_TRUE &&
				!is_default_space(traits->space) && !has_nodes;
	if (!pin_omp_check_device(traits))
		return OMP_NULL_ALLOCATOR;
	if (!allocator.is_runtimes && !add_native(&allocator)) {
		pin_warn(PIN_OMP_REFUSED "%s", pin_last_error());
		return OMP_NULL_ALLOCATOR;
	}
	/* The runtime may refuse a space that it cannot serve itself. */
	allocator.handle = create_handle(
		thread,
		has_nodes || allocator.is_host_memory ? OMP_DEFAULT_MEM_SPACE : traits->space,
		traits);
	if (allocator.handle != OMP_NULL_ALLOCATOR) {
		if (list_copy(&allocator))
			return allocator.handle;
		pin_warn(PIN_OMP_REFUSED "out of memory");
		REAL(omp_destroy_allocator)(allocator.handle);
	}
	pin_destroy_allocator(allocator.native);
	return OMP_NULL_ALLOCATOR;
}

omp_handle_t pin_omp_init_allocator(int thread, omp_space_t space, int ntraits,
				    const omp_trait_t list[])
{
	struct pin_omp_traits traits = pin_omp_read_traits(ntraits, list);

	bool is_host_memory = space == OMP_LLVM_TARGET_HOST_MEM_SPACE && pin_omp_runtime_is_llvm();
	bool on_host = space <= OMP_LAST_HOST_SPACE || is_default_space(space) || is_host_memory;

	traits.space = space;
	if (is_host_memory)
		traits.value[PIN_ATK_PINNED] = PIN_ATV_TRUE;
	if (!on_host || !can_reach_pinned(&traits))
		return runtime_init(thread, space, ntraits, list);
	return pin_omp_check_traits(&traits) ? create(thread, &traits) : OMP_NULL_ALLOCATOR;
}

void pin_omp_forget(omp_handle_t handle)
{
	if (handle <= OMP_LAST_PREDEFINED_ALLOC)
		return;
	struct pin_omp_allocator *allocator = pin_omp_table_find(handle);

	if (!allocator)
		return;
	unlist(allocator);
	pin_destroy_allocator(allocator->native);
	pin_omp_destroy_natives(allocator);
	free(allocator);
}

static void create_predefined(omp_handle_t handle, const char *name, omp_space_t space,
			      uintptr_t fallback)
{
	const omp_trait_t list[] = { { PIN_ATK_PINNED, PIN_ATV_TRUE },
				     { PIN_ATK_FALLBACK, fallback } };
	struct pin_omp_traits traits = pin_omp_read_traits(PIN_COUNT_OF(list), list);

	traits.space = space;
	struct pin_omp_allocator allocator = model_of(&traits);

	allocator.handle = handle;
	pin_omp_devices_set_up();
	if (!add_native(&allocator))
		pin_fatal("cannot create %s: %s", name, pin_last_error());
	if (!list_copy(&allocator))
		pin_fatal("cannot create %s: out of memory", name);
}

static void create_gnus(void)
{
	create_predefined(OMP_GNU_PINNED_MEM_ALLOC, "ompx_gnu_pinned_mem_alloc",
			  OMP_DEFAULT_MEM_SPACE, PIN_ATV_NULL_FB);
}

/* Without a device, libomp gives ordinary memory here, so a program expects no NULL. */
static void create_llvms(void)
{
	create_predefined(OMP_LLVM_TARGET_HOST_MEM_ALLOC, "llvm_omp_target_host_mem_alloc",
			  OMP_LLVM_TARGET_HOST_MEM_SPACE, PIN_ATV_DEFAULT);
}

const struct pin_omp_allocator *pin_omp_predefined(omp_handle_t handle)
{
	static pthread_once_t gnus = PTHREAD_ONCE_INIT;
	static pthread_once_t llvms = PTHREAD_ONCE_INIT;

	if (handle == OMP_GNU_PINNED_MEM_ALLOC)
		pthread_once(&gnus, create_gnus);
	else
		pthread_once(&llvms, create_llvms);
	return pin_omp_table_find(handle);
}
