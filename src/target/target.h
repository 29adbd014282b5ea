/* target.h - the table of plugins in use.
 *
 * A target is a plugin with a slot.  It is reserved while it starts, then active, and closed while
 * it is being detached.  The provider is the first active one that can allocate. */
#ifndef PIN_TARGET_H
#define PIN_TARGET_H

#include "base/error.h"
#include "base/lock.h"

#include <pinalloc-plugin.h>
#include <pinalloc.h>

#define PIN_NAME_SIZE 32

/* An offer that only a client's own target makes: it gets no region of the core's kinds. */
#define PIN_OFFER_PRIVATE 0x80000000U

/* One that only a front end makes: it gets no range of pin_register. */
#define PIN_OFFER_ONLY_BLOCKS 0x40000000U

/* Constant from activation until the slot is free again. */
struct pin_target {
	struct pin_plugin ops; /* with its user data, and a name that is never freed */
	struct pin_offer offer;
	bool is_attached;
	int slot;
	uint64_t serial; /* tells it from others that have had the slot */
};

static inline bool pin_target_offers(const struct pin_target *target, uint32_t flags)
{
	return target->offer.flags & flags;
}

/* A plugin that neither allocates nor registers is there for its holds or its devices. */
static inline bool pin_target_takes_regions(const struct pin_target *target)
{
	return pin_target_offers(target, PIN_OFFER_ALLOCATE | PIN_OFFER_REGISTER);
}

/* Its devices can use no memory but its own, so it must be the provider. */
static inline bool pin_target_only_allocates(const struct pin_target *target)
{
	return pin_target_takes_regions(target) && !pin_target_offers(target, PIN_OFFER_REGISTER);
}

/* A bit for each active slot, and for those of them that offer any of `flags`. */
uint32_t pin_active_targets(void);
uint32_t pin_targets_offering(uint32_t flags);

/* A detach waits for calls, and refuses while there are holds. */
enum pin_target_use { PIN_USE_CALL, PIN_USE_HOLD, PIN_USE_COUNT };

/* These return NULL if no such target is active, and otherwise count a user. */
const struct pin_target *pin_target_get(int slot);
const struct pin_target *pin_target_get_named(const char *name, enum pin_target_use use);
const struct pin_target *pin_target_get_provider(void);
const struct pin_target *pin_target_get_device(int device, int *ordinal);
void pin_target_put(const struct pin_target *target, enum pin_target_use use);

/* The provider at this moment, or without one all zeroes. */
struct pin_target pin_copy_of_provider(void);

/* Counts no user, so the caller must know that the target cannot go. */
const struct pin_target *pin_target_at(int slot);

/* Also of one that is reserved or closed. */
bool pin_target_exists(const char *name);

/* Whether it was in use, and has been detached or left behind by a fork. */
bool pin_target_is_gone(const char *name);
bool pin_target_is_active(int slot, uint64_t serial);

/* Stores the active and closed slots in plugin order, and returns how many there are. */
int pin_target_order(int slots[PIN_MAX_PLUGINS]);

int pin_target_count_devices(void);
int pin_target_find_device(const char *name, int ordinal);

/* Plugin order is by place, and then by age. */
enum { PIN_PLACE_EARLY, PIN_PLACE_FILES, PIN_PLACE_LATE = PIN_PLACE_FILES + PIN_MAX_PLUGINS };

/* Whoever has reserved or closed a target alone may call these. */
struct pin_target *pin_target_reserve(const struct pin_target *model, int place,
				      struct pin_error *error);
void pin_target_activate(const struct pin_target *target);
void pin_target_await_calls(const struct pin_target *target);
void pin_target_remove(const struct pin_target *target);

/* Returns NULL if it cannot be detached. */
const struct pin_target *pin_target_close(const char *name, struct pin_error *error);

/* The child forgets every target, without calling it. */
void pin_target_fork(enum pin_fork_phase phase);

#endif
