/* control.c - the exported functions that act on the library as a whole. */
#include "api/allocator.h"
#include "api/fail.h"
#include "base/meta.h"
#include "base/settings.h"
#include "engine/fork.h"
#include "engine/grow.h"
#include "engine/idle.h"
#include "engine/reclaim.h"
#include "engine/usage.h"

int pin_reserve(size_t size, pin_allocator_t *allocator)
{
	struct pin_error error;

	if (size >= PIN_LARGEST)
		return pin_reject(ENOMEM, "size %zu is too large: it overflows the address space",
				  size);
	if (size == 0)
		return 0;
	allocator = pin_allocator_use(allocator, "pin_reserve", &error);
	pin_enter();
	struct pin_pool *pool = allocator ? pin_sources_pick(&allocator->sources, size) : NULL;

	if (!pool || !pin_pool_has_its_device(pool, &error) ||
	    !pin_pool_reserve(pool, size, pin_min(allocator->alignment, PIN_LARGEST), &error))
		return pin_report(&error);
	pin_usage_sample();
	return 0;
}

size_t pin_trim(void)
{
	pin_settings();
	pin_enter();
	size_t released = pin_reclaim(true, true);

	pin_usage_sample();
	return released;
}

static bool configure(struct pin_changes *changes, const char *settings, struct pin_error *error)
{
	struct pin_traits traits;

	if (!pin_settings_parse(changes, settings, error))
		return false;
	if (!pin_traits_parse(&traits, changes->values.allocator, error))
		return pin_explain(error, "allocator: ");
	return pin_settings_change(changes, error);
}

int pin_configure(const char *settings)
{
	struct pin_error error;

	if (!settings)
		return pin_reject(EINVAL, "cannot configure: settings is null");
	pin_enter();
	struct pin_changes *changes = pin_meta_alloc(sizeof(*changes)); /* too large for a stack */
	bool is_done = changes ? configure(changes, settings, &error) : pin_refuse_metadata(&error);

	pin_meta_free(changes, sizeof(*changes));
	if (!is_done) {
		pin_explain(&error, "cannot configure: ");
		return pin_report(&error);
	}
	if (pin_pool_after(NULL)) /* the cap on idle memory may be lower */
		pin_idle_keep_slabs_to_cap();
	return 0;
}

const char *pin_version(void)
{
	return PACKAGE_VERSION;
}
