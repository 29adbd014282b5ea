/* budget.h - the caps on pinned memory. */
#ifndef PIN_BUDGET_H
#define PIN_BUDGET_H

#include "region/placement.h"

/* PINALLOC_MAX, or the default for that kind of memory. */
size_t pin_budget(const struct pin_kind *kind);

size_t pin_budget_taken(void);

/* Reading the real limits takes longer than a small program needs to start.  Up to this many
 * bytes are taken to fit the default ones. */
#define PIN_SURELY_FITS (256 * PIN_KIB)

/* Whether `bytes` would fit if nothing else were pinned. */
bool pin_budget_could_fit(const struct pin_kind *kind, size_t bytes, struct pin_error *error);

/* Whether they would fit now, if `returning` bytes came back first.  It takes nothing. */
bool pin_budget_fits_now(const struct pin_kind *kind, size_t bytes, size_t returning,
			 struct pin_error *error);

bool pin_budget_take(struct pin_kind *kind, size_t bytes, struct pin_error *error);
void pin_budget_refund(struct pin_kind *kind, size_t bytes);

/* For a forked child, which inherits no pinned memory. */
void pin_budget_reset(void);

#endif
