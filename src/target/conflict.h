/* conflict.h - whether the plugins can live with the provider that their order gives them. */
#ifndef PIN_CONFLICT_H
#define PIN_CONFLICT_H

#include "target/target.h"

/* Takes the plugins one by one, in their order.  `provider` begins zeroed, and becomes a copy of
 * the first that can allocate.  False on a conflict. */
bool pin_provider_consider(const struct pin_target *target, struct pin_target *provider,
			   struct pin_error *error);

#endif
