/* describe.c - tell which plugins know a region, and how. */
#include "region/describe.h"

#include "base/text.h"

void pin_region_describe(const struct pin_region *region, pin_info_t *info)
{
	int order[PIN_MAX_PLUGINS];

	pin_assert_locked(&pin_regions_lock);
	info->region = region->base;
	info->region_size = region->size;
	info->state = pin_load(&region->state);
	info->method = region->method;
	if (info->state == PIN_STATE_PAGEABLE)
		info->method = PIN_METHOD_NONE;
	else if (info->state == PIN_STATE_DEVICE &&
		 region->placement->kind->timing != PIN_WHEN_MADE)
		info->method = PIN_METHOD_REGISTER;
	if (region->provider && info->state == PIN_STATE_DEVICE)
		info->provider = region->provider->ops.name;
	for (int i = 0, count = pin_target_order(order); i < count && !region->is_lost; i++) {
		const struct pin_registration *registration = &region->registrations[order[i]];

		if (pin_load(&registration->served))
			info->plugins[info->plugin_count++] = pin_load(&registration->served);
		else if (registration->state != PIN_ABSENT)
			info->refused[info->refused_count++] = pin_target_at(order[i])->ops.name;
	}
}

const struct pin_range *pin_region_range(const struct pin_region *region, const char *plugin)
{
	int order[PIN_MAX_PLUGINS];

	pin_assert_locked(&pin_regions_lock);
	for (int i = 0, count = region ? pin_target_order(order) : 0; i < count; i++) {
		const char *name = pin_load(&region->registrations[order[i]].served);

		if (name && (!plugin || pin_slice_is(pin_slice_of(plugin), name)))
			return &region->registrations[order[i]].range;
	}
	return NULL;
}

/* Unchecked: of each registration it reads only the atomics that are there for it. */
bool pin_region_view(const struct pin_region *region, const char *plugin,
		     struct pin_view *view) PIN_UNCHECKED
{
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		const struct pin_registration *registration = &region->registrations[slot];
		const char *name =
			atomic_load_explicit(&registration->served, memory_order_acquire);

		if (!name || (plugin ? !pin_slice_is(pin_slice_of(plugin), name)
				     : slot != pin_load(&region->first_serving)))
			continue;
		view->handle = atomic_load_explicit(&registration->handle, memory_order_acquire);
		view->device_offset =
			atomic_load_explicit(&registration->device_offset, memory_order_acquire);
		return pin_load(&registration->served) == name;
	}
	return false;
}
