/* conflict.c - say why two plugins conflict, and what would resolve it. */
#include "target/conflict.h"

bool pin_provider_consider(const struct pin_target *target, struct pin_target *provider,
			   struct pin_error *error)
{
	if (!provider->ops.name && pin_target_offers(target, PIN_OFFER_ALLOCATE)) {
		*provider = *target;
		return true;
	}
	if (!pin_target_only_allocates(target))
		return true;
	const char *first = provider->ops.name;
	const char *second = target->ops.name;

	if (provider->is_attached)
		pin_fail(error, EINVAL, "detach one of them, or leave %s out of PINALLOC_PLUGINS",
			 second);
	else if (pin_target_offers(provider, PIN_OFFER_REGISTER))
		pin_fail(error, EINVAL, "set PINALLOC_PLUGINS=%s,%s so that %s provides it instead",
			 second, first, second);
	else
		pin_fail(error, EINVAL, "set PINALLOC_PLUGINS=%s or PINALLOC_PLUGINS=%s to use one",
			 first, second);
	return pin_explain(error,
			   "plugins %s and %s conflict: %s provides the pinned memory, "
			   "and %s cannot register memory that it did not allocate, "
			   "so its devices could never use it; ",
			   first, second, first, second);
}
