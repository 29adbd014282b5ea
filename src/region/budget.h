/* budget.h - the caps on pinned memory, and whether the machine has room. */
#ifndef PIN_BUDGET_H
#define PIN_BUDGET_H

#include "region/placement.h"

/* PINALLOC_MAX, or the default for that kind of memory. */
PIN_PRIVATE size_t pin_budget(enum pin_kind kind);

/* PINALLOC_CACHE_MAX, or its default. */
PIN_PRIVATE size_t pin_idle_cap(void);

/* Reading the real limits takes longer than a small program needs to start.  Up to this many
 * bytes are taken to fit the default ones. */
#define PIN_SURELY_FITS (256 * PIN_KIB)

/* Whether `bytes` would fit if nothing else were pinned. */
bool pin_budget_could_fit(enum pin_kind kind, size_t bytes, struct pin_error *error);

bool pin_budget_take(enum pin_kind kind, size_t bytes, struct pin_error *error);
void pin_budget_refund(enum pin_kind kind, size_t bytes);

/* Checks that `bytes` can be faulted in without waking the OOM killer, and sets them aside
 * against other threads' checks until pin_room_release(). */
bool pin_room_claim(const struct pin_placement *placement, size_t bytes, struct pin_error *error);
void pin_room_release(size_t bytes);

/* What others are faulting in counts twice until they finish, so after a claim that failed
 * beside theirs, this waits a while for that. */
void pin_room_await_others(void);

/* For a forked child, which inherits no pinned memory. */
void pin_budget_reset(void);

#endif
