/* provider.h - which target pins new regions, and whether the others can live with that.
 *
 * All of it happens during the turn that starts the plugins. */
#ifndef PIN_PROVIDER_H
#define PIN_PROVIDER_H

#include "target/target.h"

/* Offer `target`, next in plugin order, or all that are attached, for the role.  *provider is the
 * choice so far.  False on a conflict. */
bool pin_provider_consider(const struct pin_target *target, const struct pin_target **provider,
			   struct pin_error *error);
bool pin_provider_consider_attached(const struct pin_target **provider, struct pin_error *error);

/* The first target that can allocate.  That is the choice, unless it could not be put to use. */
void pin_provider_appoint(void);

#endif
