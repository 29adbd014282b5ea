/* target.c - the table of plugins in use, and their devices' numbers. */
#include "target/target.h"

#include "base/meta.h"
#include "base/text.h"
#include "base/wait.h"

#include <string.h>

/* All under the lock. */
static struct slot {
	struct pin_target target;
	enum { FREE, RESERVED, ACTIVE, CLOSED } state;
	int place;
	size_t users[PIN_USE_COUNT];
	_Atomic uint64_t active_serial; /* 0 unless active; may be read without the lock */
} slots[PIN_MAX_PLUGINS];

struct name {
	struct name *next;
	char text[PIN_NAME_SIZE];
};

static struct pin_lock lock = { .rank = PIN_RANK_TARGETS };
static struct pin_event call_ended;
static _Atomic uint32_t active; /* written under lock */
static uint64_t last_serial;    /* under lock */
static struct name *names;      /* under lock */

#define for_each_slot(slot) \
	for (struct slot * (slot) = slots; (slot) < slots + PIN_MAX_PLUGINS; (slot)++)

uint32_t pin_active_targets(void)
{
	/* Acquire, paired with the release in set_state(): publishes the target. */
	return atomic_load_explicit(&active, memory_order_acquire);
}

static void set_state(struct slot *slot, int state)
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
	pin_lock(&lock);
	for_each_slot(slot)
		if (slot->state == ACTIVE && pin_target_offers(&slot->target, flags))
			offering |= 1U << (slot - slots);
	pin_unlock(&lock);
	return offering;
}

static struct slot *find_named(const char *name)
{
	for_each_slot(slot)
		if (slot->state != FREE && name &&
		    pin_slice_is(pin_slice_of(name), slot->target.ops.name))
			return slot;
	return NULL;
}

static bool comes_before(const struct slot *one, const struct slot *other)
{
	return one->place != other->place ? one->place < other->place
					  : one->target.serial < other->target.serial;
}

/* The number of a slot's first device, or without a slot of all devices. */
static int devices_before(const struct slot *end)
{
	int devices = 0;

	for_each_slot(slot)
		if (slot->state == ACTIVE && (!end || comes_before(slot, end)))
			devices += slot->target.offer.device_count;
	return devices;
}

static const struct pin_target *use_and_unlock(struct slot *slot, enum pin_target_use use)
{
	bool is_usable = slot && slot->state == ACTIVE;

	if (is_usable)
		slot->users[use]++;
	pin_unlock(&lock);
	return is_usable ? &slot->target : NULL;
}

const struct pin_target *pin_target_get(int slot)
{
	pin_lock(&lock);
	return use_and_unlock(&slots[slot], PIN_USE_CALL);
}

const struct pin_target *pin_target_get_named(const char *name, enum pin_target_use use)
{
	pin_lock(&lock);
	return use_and_unlock(find_named(name), use);
}

static struct slot *lock_and_find_provider(void)
{
	struct slot *first = NULL;

	pin_lock(&lock);
	for_each_slot(slot)
		if (slot->state == ACTIVE && pin_target_offers(&slot->target, PIN_OFFER_ALLOCATE) &&
		    (!first || comes_before(slot, first)))
			first = slot;
	return first;
}

const struct pin_target *pin_target_get_provider(void)
{
	return use_and_unlock(lock_and_find_provider(), PIN_USE_PROVIDER);
}

struct pin_target pin_copy_of_provider(void)
{
	const struct slot *slot = lock_and_find_provider();
	struct pin_target copy = slot ? slot->target : (struct pin_target){ 0 };

	pin_unlock(&lock);
	return copy;
}

const struct pin_target *pin_target_get_device(int device, int *ordinal)
{
	pin_lock(&lock);
	for_each_slot(slot) {
		*ordinal =
			slot->state == ACTIVE && device >= 0 ? device - devices_before(slot) : -1;
		if (*ordinal >= 0 && *ordinal < slot->target.offer.device_count)
			return use_and_unlock(slot, PIN_USE_CALL);
	}
	return use_and_unlock(NULL, PIN_USE_CALL);
}

void pin_target_put(const struct pin_target *target, enum pin_target_use use)
{
	pin_lock(&lock);
	pin_assert(slots[target->slot].users[use] > 0);
	slots[target->slot].users[use]--;
	pin_announce(&call_ended);
	pin_unlock(&lock);
}

const struct pin_target *pin_target_at(int slot)
{
	return &slots[slot].target;
}

bool pin_target_exists(const char *name)
{
	pin_lock(&lock);
	bool exists = find_named(name) != NULL;

	pin_unlock(&lock);
	return exists;
}

bool pin_target_is_active(int slot, uint64_t serial)
{
	return pin_load(&slots[slot].active_serial) == serial;
}

int pin_target_order(int order[PIN_MAX_PLUGINS])
{
	int count = 0;

	pin_lock(&lock);
	for_each_slot(slot) {
		if (slot->state < ACTIVE)
			continue;
		int index = count++;

		for (; index > 0 && comes_before(slot, &slots[order[index - 1]]); index--)
			order[index] = order[index - 1];
		order[index] = slot->target.slot;
	}
	pin_unlock(&lock);
	return count;
}

int pin_target_count_devices(void)
{
	pin_lock(&lock);
	int count = devices_before(NULL);

	pin_unlock(&lock);
	return count;
}

int pin_target_find_device(const char *name, int ordinal)
{
	int device = -1;

	pin_lock(&lock);
	const struct slot *slot = find_named(name);

	if (slot && slot->state == ACTIVE && ordinal >= 0 &&
	    ordinal < slot->target.offer.device_count)
		device = devices_before(slot) + ordinal;
	pin_unlock(&lock);
	return device;
}

/* Users keep the names that pin_query gives them, also past a detach. */
static const char *lasting_name(const char *text)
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
	const char *name = NULL;

	pin_lock(&lock);
	while (slot < slots + PIN_MAX_PLUGINS && slot->state != FREE)
		slot++;
	if (find_named(model->ops.name)) {
		pin_fail(error, EEXIST, "a plugin of that name is in use");
	} else if (slot == slots + PIN_MAX_PLUGINS) {
		pin_fail(error, ENOSPC, "%d plugins are in use already", PIN_MAX_PLUGINS);
	} else if (!(name = lasting_name(model->ops.name))) {
		pin_refuse_metadata(error);
	} else {
		slot->target = *model;
		slot->target.ops.name = name;
		slot->target.slot = (int)(slot - slots);
		slot->target.serial = ++last_serial;
		slot->place = place;
		set_state(slot, RESERVED);
	}
	pin_unlock(&lock);
	return name ? &slot->target : NULL;
}

static void change_state(const struct pin_target *target, int state)
{
	pin_lock(&lock);
	pin_assert(slots[target->slot].state != ACTIVE);
	set_state(&slots[target->slot], state);
	pin_unlock(&lock);
}

void pin_target_activate(const struct pin_target *target)
{
	change_state(target, ACTIVE);
}

void pin_target_remove(const struct pin_target *target)
{
	change_state(target, FREE);
}

static bool may_close(const struct slot *slot, const char *name, struct pin_error *error)
{
	if (!slot || slot->state != ACTIVE || !slot->target.is_attached)
		return pin_fail(error, ENOENT, "no plugin named \"%s\" is attached", name ?: "");
	if (slot->users[PIN_USE_HOLD])
		return pin_fail(error, EBUSY, "plugin %s has holds pending; see pin_wait_holds",
				name);
	if (slot->users[PIN_USE_PROVIDER])
		return pin_fail(error, EBUSY, "plugin %s is the provider of memory that is in use",
				name);
	return true;
}

const struct pin_target *pin_target_close(const char *name, struct pin_error *error)
{
	pin_lock(&lock);
	struct slot *slot = find_named(name);
	bool closes = may_close(slot, name, error);

	if (closes)
		set_state(slot, CLOSED);
	pin_unlock(&lock);
	return closes ? &slot->target : NULL;
}

void pin_target_await_calls(const struct pin_target *target)
{
	pin_lock(&lock);
	while (slots[target->slot].users[PIN_USE_CALL] > 0)
		pin_await(&call_ended, &lock);
	pin_unlock(&lock);
}

void pin_target_fork(enum pin_fork_phase phase)
{
	for_each_slot(slot) {
		if (phase == PIN_FORK_CHILD && slot->state != FREE) {
			set_state(slot, FREE);
			memset(slot->users, 0, sizeof(slot->users));
		}
	}
	pin_lock_over_fork(&lock, phase);
}
