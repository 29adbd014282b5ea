/* target.h - the table of started plugins.
 *
 * A target is a started plugin.  It keeps its slot while it has users: calls
 * under way, ranges that it knows, and holds. */
#ifndef PIN_TARGET_H
#define PIN_TARGET_H

#include "base/error.h"
#include "base/lock.h"

#include <pinalloc-plugin.h>
#include <pinalloc.h>

#define PIN_NAME_SIZE 32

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

enum pin_target_use { PIN_USE_CALL, PIN_USE_PROVIDER, PIN_USE_HOLD, PIN_USE_COUNT };

/* Bit n is set while slot n takes new users. */
uint32_t pin_active_targets(void);

/* Those of them that offer any of `flags`. */
uint32_t pin_targets_offering(uint32_t flags);

/* Those that may be given malloc's heap: all, once the program has asked for that. */
uint32_t pin_targets_for_malloc(void);
void pin_targets_ask_for_malloc(void);
PIN_PRIVATE bool pin_targets_were_asked_for_malloc(void);

/* These return NULL if there is no such target, and otherwise count a user. */
const struct pin_target *pin_target_get(int slot);
const struct pin_target *pin_target_get_named(const char *name, enum pin_target_use use);
const struct pin_target *pin_target_get_provider(void);
const struct pin_target *pin_target_get_device(int device, int *ordinal);
void pin_target_put(const struct pin_target *target, enum pin_target_use use);

PIN_PRIVATE bool pin_target_exists(const char *name);
bool pin_target_is_active(int slot, uint64_t serial);
bool pin_target_is_provider(const struct pin_target *target);

/* Stores the active slots in plugin order, and returns how many there are. */
int pin_target_order(int slots[PIN_MAX_PLUGINS]);

int pin_target_count_devices(void);
int pin_target_find_device(const char *name, int ordinal);

/* The last reset count that the plugin gave. */
uint64_t pin_target_resets(const struct pin_target *target);
void pin_target_note_resets(const struct pin_target *target, uint64_t count);

/* Plugins attached before the start come first, then files, then plugins attached later. */
enum { PIN_FILE_RANK = 1 << 29, PIN_LATE_RANK = 1 << 30 };

/* The rest is called only during a turn; see turn.h. */
const struct pin_target *pin_target_add(const struct pin_target *started, int rank,
					struct pin_error *error);
void pin_target_set_provider(const struct pin_target *target);

/* Takes no new users from now on.  Returns NULL if it cannot be detached. */
const struct pin_target *pin_target_close(const char *name, struct pin_error *error);
void pin_target_reopen(const struct pin_target *target);
bool pin_target_has_users(const struct pin_target *target);
void pin_target_remove(const struct pin_target *target);

/* The child forgets every target, without calling it. */
void pin_target_fork(enum pin_fork_phase phase);

#endif
