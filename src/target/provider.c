/* provider.c - choose the provider, or say why the plugins conflict. */
#include "target/provider.h"

#include "base/diag.h"

#include <errno.h>

bool pin_provider_consider(const struct pin_target *target, const struct pin_target **provider,
			   struct pin_error *error)
{
	if (!pin_target_offers(target, PIN_OFFER_ALLOCATE) ||
	    (*provider && pin_target_offers(target, PIN_OFFER_REGISTER)))
		return true;
	if (!*provider) {
		*provider = target;
		return true;
	}
	const char *first = (*provider)->ops.name;
	const char *second = target->ops.name;

	if ((*provider)->is_attached)
		pin_fail(error, EINVAL, "detach one of them, or leave %s out of PINALLOC_PLUGINS",
			 second);
	else if (pin_target_offers(*provider, PIN_OFFER_REGISTER))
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

/* No target can be removed while we have the turn, so the pointers stay valid. */
bool pin_provider_consider_attached(const struct pin_target **provider, struct pin_error *error)
{
	int order[PIN_MAX_PLUGINS];
	bool agree = true;

	for (int i = 0, count = pin_target_order(order); agree && i < count; i++) {
		const struct pin_target *target = pin_target_get(order[i]);

		agree = !target->is_attached || pin_provider_consider(target, provider, error);
		pin_target_put(target, PIN_USE_CALL);
	}
	return agree;
}

void pin_provider_appoint(void)
{
	int order[PIN_MAX_PLUGINS];
	const char *name = NULL;

	for (int i = 0, count = pin_target_order(order); !name && i < count; i++) {
		const struct pin_target *target = pin_target_get(order[i]);

		if (pin_target_offers(target, PIN_OFFER_ALLOCATE)) {
			pin_target_set_provider(target);
			name = target->ops.name;
		}
		pin_target_put(target, PIN_USE_CALL);
	}
	pin_debug("the provider is %s", name ?: "none; using mlock");
}
