/* traits.c - turn OpenMP's allocator traits into pinalloc's. */
#include "omp/traits.h"

#include "api/frontend.h"
#include "omp/devices.h"
#include "omp/spaces.h"

#include <inttypes.h>

static bool within(uintptr_t value, uintptr_t first, uintptr_t last)
{
	return value >= first && value <= last;
}

static bool is_supported(omp_trait_t trait)
{
	uintptr_t value = trait.value;
	bool is_default = value == PIN_ATV_DEFAULT;

	switch (trait.key) {
	case PIN_ATK_FALLBACK:
		return is_default || within(value, PIN_ATV_DEFAULT_MEM_FB, PIN_ATV_ALLOCATOR_FB);
	/* Host memory is open to every thread and device, so any value of the next three holds.
	 * "all" is 19 in OpenMP 6.0.  Before that it was 7, which is now "device". */
	case PIN_ATK_ACCESS:
		return is_default || within(value, PIN_ATV_DEVICE, PIN_ATV_CGROUP) ||
		       value == PIN_ATV_ALL || value == PIN_ATV_MEMSPACE;
	case OMP_ATK_TARGET_ACCESS:
		return is_default || value == OMP_ATV_SINGLE || value == OMP_ATV_MULTIPLE;
	case OMP_ATK_ATOMIC_SCOPE:
		return is_default || value == PIN_ATV_DEVICE || value == PIN_ATV_ALL;
	case PIN_ATK_PINNED:
		return is_default || value == PIN_ATV_FALSE || value == PIN_ATV_TRUE;
	default: /* pin_init_allocator() judges the values */
		return within((uintptr_t)trait.key, PIN_ATK_SYNC_HINT, PIN_ATK_PREFERRED_DEVICE) ||
		       trait.key == PIN_ATK_PART_SIZE;
	}
}

struct pin_omp_traits pin_omp_read_traits(int count, const omp_trait_t list[])
{
	struct pin_omp_traits traits = { .unsupported = NULL };

	for (int key = 0; key < PIN_OMP_KEY_LIMIT; key++)
		traits.value[key] = PIN_ATV_DEFAULT;
	for (int i = 0; i < count; i++) {
		if (is_supported(list[i]))
			traits.value[list[i].key] = list[i].value;
		else
			traits.unsupported = &list[i];
	}
	return traits;
}

pin_trait_value_t pin_omp_fallback(const struct pin_omp_traits *traits)
{
	if (traits->value[PIN_ATK_FALLBACK] != PIN_ATV_DEFAULT)
		return (pin_trait_value_t)traits->value[PIN_ATK_FALLBACK];
	/* OpenMP's default is a downgrade that the program did not ask for. */
	return pin_settings()->strict ? PIN_ATV_NULL_FB : PIN_ATV_DEFAULT_MEM_FB;
}

bool pin_omp_check_traits(const struct pin_omp_traits *traits)
{
	uintptr_t fb_data = traits->value[PIN_ATK_FB_DATA];

	if (traits->unsupported) {
		pin_warn(PIN_OMP_REFUSED "trait %d with value %" PRIdPTR " is not supported",
			 traits->unsupported->key, (intptr_t)traits->unsupported->value);
		return false;
	}
	if (traits->value[PIN_ATK_FALLBACK] == PIN_ATV_ALLOCATOR_FB &&
	    (fb_data == PIN_ATV_DEFAULT || fb_data == OMP_NULL_ALLOCATOR)) {
		pin_warn(PIN_OMP_REFUSED "fallback=allocator_fb needs an allocator in fb_data");
		return false;
	}
	return true;
}

static uintptr_t only_if(bool applies, uintptr_t value)
{
	return applies ? value : PIN_ATV_DEFAULT;
}

bool pin_omp_check_device(const struct pin_omp_traits *traits)
{
	if (traits->value[PIN_ATK_PINNED] != PIN_ATV_TRUE ||
	    pin_omp_device_trait(traits->value[PIN_ATK_PIN_DEVICE]) != PIN_OMP_NO_SUCH_DEVICE)
		return true;
	pin_warn(PIN_OMP_REFUSED "trait pin_device: the runtime has no device %" PRIuPTR
				 ", or no plugin of ours drives it",
		 traits->value[PIN_ATK_PIN_DEVICE]);
	return false;
}

/* OpenMP ignores a trait that does not apply, where pinalloc would refuse it. */
pin_allocator_t *pin_omp_create_native(const struct pin_omp_traits *traits, bool is_drivers)
{
	const uintptr_t *value = traits->value;
	bool pinned = value[PIN_ATK_PINNED] == PIN_ATV_TRUE;
	bool interleaved = value[PIN_ATK_PARTITION] == PIN_ATV_INTERLEAVED;
	uintptr_t device = pin_omp_device_trait(only_if(pinned, value[PIN_ATK_PIN_DEVICE]));
	bool may_prefer = pinned && device == PIN_ATV_DEFAULT;
	uintptr_t preferred =
		pin_omp_device_trait(only_if(may_prefer, value[PIN_ATK_PREFERRED_DEVICE]));
	struct pin_nodes nodes;
	bool has_nodes = pin_omp_find_nodes(traits->space, &nodes);
	bool is_unplaced = (value[PIN_ATK_PARTITION] == PIN_ATV_DEFAULT ||
			    value[PIN_ATK_PARTITION] == PIN_ATV_ENVIRONMENT) &&
			   device == PIN_ATV_DEFAULT;
	const pin_trait_t list[] = {
		{ PIN_ATK_METHOD, only_if(is_drivers, PIN_ATV_METHOD_DRIVER) },
		{ PIN_ATK_PINNED, pinned },
		{ PIN_ATK_FALLBACK, PIN_ATV_NULL_FB },
		{ PIN_ATK_SYNC_HINT, value[PIN_ATK_SYNC_HINT] },
		{ PIN_ATK_ALIGNMENT, value[PIN_ATK_ALIGNMENT] },
		{ PIN_ATK_POOL_SIZE, value[PIN_ATK_POOL_SIZE] },
		{ PIN_ATK_PARTITION,
		  has_nodes && is_unplaced ? PIN_ATV_NEAREST : value[PIN_ATK_PARTITION] },
		{ PIN_ATK_PART_SIZE, only_if(interleaved, value[PIN_ATK_PART_SIZE]) },
		{ PIN_ATK_PIN_DEVICE, device },
		{ PIN_ATK_PREFERRED_DEVICE, only_if(!has_nodes, preferred) },
	};
	pin_allocator_t *native = has_nodes
					  ? pin_omp_init_on_nodes(&nodes, PIN_COUNT_OF(list), list)
					  : pin_init_allocator(PIN_COUNT_OF(list), list);

	if (native)
		native->is_lenient =
			pin_omp_fallback(traits) == PIN_ATV_DEFAULT_MEM_FB && !is_drivers;
	return native;
}
