/* target.c - the table of plugins in use, and their devices' numbers. */
#include "target/target.h"

#include "base/meta.h"
#include "base/text.h"
#include "base/wait.h"

#include <string.h>

static struct pin_lock lock = { .rank = PIN_RANK_TARGETS };

static struct slot {
	struct pin_target target; /* written under the lock, and constant while it is in use */
	enum { FREE, RESERVED, ACTIVE, CLOSED } state PIN_GUARDED_BY(lock);
	int place PIN_GUARDED_BY(lock);
	struct slot *next PIN_GUARDED_BY(lock); /* in plugin order, unless it is free */
	size_t users[PIN_USE_COUNT] PIN_GUARDED_BY(lock);
	_Atomic uint64_t active_serial; /* 0 unless active; may be read without the lock */
} slots[PIN_MAX_PLUGINS];

struct name {
	struct name *next;
	char text[PIN_NAME_SIZE];
};

static struct pin_event call_ended;
static _Atomic uint32_t active; /* written under lock */
static uint64_t last_serial PIN_GUARDED_BY(lock);
static struct slot *first PIN_GUARDED_BY(lock);
static struct name *names PIN_GUARDED_BY(lock);

#define for_each_slot(slot) for (struct slot * (slot) = first; (slot); (slot) = (slot)->next)

uint32_t pin_active_targets(void)
{
	/* Acquire, paired with the release in set_state(): publishes the target. */
	return atomic_load_explicit(&active, memory_order_acquire);
}

static void set_state(struct slot *slot, int state) PIN_REQUIRES(lock)
{
	uint32_t bit = 1U << (slot - slots);
	uint32_t others = pin_load(&active) & ~bit;

	slot->state = state;
	pin_store(&slot->active_serial, state == ACTIVE ? slot->target.serial : 0);
	atomic_store_explicit(&active, state == ACTIVE ? others | bit : others,
			      memory_order_release);
}

uint32_t pin_targets_offering(uint32_t flags)
{
	uint32_t offering = 0;

	if (!pin_active_targets())
		return 0;
	PIN_GUARD(&lock);
	for_each_slot(slot)
		if (slot->state == ACTIVE && pin_target_offers(&slot->target, flags))
			offering |= 1U << (slot - slots);
	return offering;
}

static struct slot *find_named(const char *name) PIN_REQUIRES(lock)
{
	for_each_slot(slot)
		if (name && pin_slice_is(pin_slice_of(name), slot->target.ops.name))
			return slot;
	return NULL;
}

/* The number of a slot's first device, or without a slot of all devices. */
static int devices_before(const struct slot *end) PIN_REQUIRES(lock)
{
	int devices = 0;

	for (const struct slot *slot = first; slot != end; slot = slot->next)
		devices += slot->state == ACTIVE ? slot->target.offer.device_count : 0;
	return devices;
}

static const struct pin_target *use(struct slot *slot, enum pin_target_use how) PIN_REQUIRES(lock)
{
	if (!slot || slot->state != ACTIVE)
		return NULL;
	slot->users[how]++;
	return &slot->target;
}

const struct pin_target *pin_target_get(int slot)
{
	PIN_GUARD(&lock);
	return use(&slots[slot], PIN_USE_CALL);
}

const struct pin_target *pin_target_get_named(const char *name, enum pin_target_use how)
{
	PIN_GUARD(&lock);
	return use(find_named(name), how);
}

static struct slot *find_provider(void) PIN_REQUIRES(lock)
{
	for_each_slot(slot)
		if (slot->state == ACTIVE && pin_target_offers(&slot->target, PIN_OFFER_ALLOCATE))
			return slot;
	return NULL;
}

const struct pin_target *pin_target_get_provider(void)
{
	PIN_GUARD(&lock);
	return use(find_provider(), PIN_USE_CALL);
}

struct pin_target pin_copy_of_provider(void)
{
	PIN_GUARD(&lock);
	return find_provider() ? find_provider()->target : (struct pin_target){ 0 };
}

const struct pin_target *pin_target_get_device(int device, int *ordinal)
{
	PIN_GUARD(&lock);
	for_each_slot(slot) {
		*ordinal = device < 0 ? -1 : device - devices_before(slot);
		if (slot->state == ACTIVE && *ordinal >= 0 &&
		    *ordinal < slot->target.offer.device_count)
			return use(slot, PIN_USE_CALL);
	}
	return NULL;
}

void pin_target_put(const struct pin_target *target, enum pin_target_use use)
{
	PIN_GUARD(&lock);
	pin_assert(slots[target->slot].users[use] > 0);
	slots[target->slot].users[use]--;
	pin_announce(&call_ended, &lock);
}

const struct pin_target *pin_target_at(int slot)
{
	return &slots[slot].target;
}

bool pin_target_exists(const char *name)
{
	PIN_GUARD(&lock);
	return find_named(name) != NULL;
}

bool pin_target_is_gone(const char *text)
{
	PIN_GUARD(&lock);
	for (const struct name *name = names; name; name = name->next)
		if (pin_slice_is(pin_slice_of(text), name->text))
			return !find_named(text);
	return false;
}

bool pin_target_is_active(int slot, uint64_t serial)
{
	return pin_load(&slots[slot].active_serial) == serial;
}

int pin_target_order(int order[PIN_MAX_PLUGINS])
{
	int count = 0;

	PIN_GUARD(&lock);
	for_each_slot(slot)
		if (slot->state != RESERVED)
			order[count++] = slot->target.slot;
	return count;
}

int pin_target_count_devices(void)
{
	PIN_GUARD(&lock);
	return devices_before(NULL);
}

int pin_target_find_device(const char *name, int ordinal)
{
	PIN_GUARD(&lock);
	const struct slot *slot = find_named(name);

	if (!slot || slot->state != ACTIVE || ordinal < 0 ||
	    ordinal >= slot->target.offer.device_count)
		return -1;
	return devices_before(slot) + ordinal;
}

/* Users keep the names that pin_query gives them, also past a detach. */
static const char *lasting_name(const char *text) PIN_REQUIRES(lock)
{
	struct name *name = names;

	while (name && strcmp(name->text, text) != 0)
		name = name->next;
	if (!name && (name = pin_meta_alloc(sizeof(*name)))) {
		memcpy(name->text, text, strlen(text) + 1);
		name->next = names;
		names = name;
	}
	return name ? name->text : NULL;
}

struct pin_target *pin_target_reserve(const struct pin_target *model, int place,
				      struct pin_error *error)
{
	struct slot *slot = slots;
	PIN_GUARD(&lock);
	struct slot **link = &first;
	const char *name = lasting_name(model->ops.name);

	while (slot < slots + PIN_MAX_PLUGINS && slot->state != FREE)
		slot++;
	while (*link && (*link)->place <= place)
		link = &(*link)->next;
	if (find_named(model->ops.name)) {
		pin_fail(error, EEXIST, "a plugin of that name is in use");
	} else if (slot == slots + PIN_MAX_PLUGINS) {
		pin_fail(error, ENOSPC, "%d plugins are in use already", PIN_MAX_PLUGINS);
	} else if (!name) {
		pin_refuse_metadata(error);
	} else {
		slot->target = *model;
		slot->state = RESERVED;
		slot->place = place;
		slot->next = *link;
		slot->target.ops.name = name;
		slot->target.slot = (int)(slot - slots);
		slot->target.serial = ++last_serial;
		*link = slot;
		return &slot->target;
	}
	return NULL;
}

void pin_target_activate(const struct pin_target *target)
{
	PIN_GUARD(&lock);
	set_state(&slots[target->slot], ACTIVE);
}

void pin_target_remove(const struct pin_target *target)
{
	PIN_GUARD(&lock);
	struct slot **link = &first;

	while (&(*link)->target != target)
		link = &(*link)->next;
	pin_assert((*link)->state != ACTIVE);
	set_state(*link, FREE);
	*link = (*link)->next;
}

const struct pin_target *pin_target_close(const char *name, struct pin_error *error)
{
	PIN_GUARD(&lock);
	struct slot *slot = find_named(name);

	if (!slot || slot->state != ACTIVE || !slot->target.is_attached) {
		pin_fail(error, ENOENT, "no plugin named \"%s\" is attached", name ?: "");
	} else if (slot->users[PIN_USE_HOLD]) {
		pin_fail(error, EBUSY, "plugin %s has holds pending; see pin_wait_holds", name);
	} else {
		set_state(slot, CLOSED);
		return &slot->target;
	}
	return NULL;
}

void pin_target_await_calls(const struct pin_target *target)
{
	PIN_GUARD(&lock);
	while (slots[target->slot].users[PIN_USE_CALL] > 0)
		pin_await(&call_ended, &lock);
}

static void forget_all(void)
{
	pin_vouch_for(&lock);
	for (; first; first = first->next) {
		set_state(first, FREE);
		memset(first->users, 0, sizeof(first->users));
	}
}

void pin_target_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		forget_all();
	pin_lock_over_fork(&lock, phase);
}
