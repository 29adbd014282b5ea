/* target.c - the table of started plugins, and their devices' numbers. */
#include "target/target.h"

#include "base/meta.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

static struct slot {
	struct pin_target target;
	bool is_taken;                  /* under lock */
	int rank;                       /* under lock; the lower comes first */
	size_t users[PIN_USE_COUNT];    /* under lock */
	_Atomic uint64_t active_serial; /* 0 while it takes no new users */
	_Atomic uint64_t resets;
} slots[PIN_MAX_PLUGINS];

struct name {
	struct name *next;
	char text[PIN_NAME_SIZE];
};

static struct pin_lock lock;
static _Atomic uint32_t active; /* written under lock */
static struct slot *provider;   /* under lock */
static uint64_t last_serial;    /* under lock */
static struct name *names;      /* under lock */

static atomic_bool is_asked_for_malloc;

uint32_t pin_active_targets(void)
{
	return pin_load(&active);
}

/* Leaves in `active_slots` those that were active at the same moment. */
static uint32_t find_offering(uint32_t flags, uint32_t *active_slots)
{
	uint32_t offering = 0;

	*active_slots = 0;
	if (!pin_active_targets())
		return 0;
	pin_lock(&lock);
	*active_slots = pin_active_targets();
	for (int index = 0; index < PIN_MAX_PLUGINS; index++)
		offering |= (uint32_t)pin_target_offers(&slots[index].target, flags) << index;
	pin_unlock(&lock);
	return offering & *active_slots;
}

uint32_t pin_targets_offering(uint32_t flags)
{
	uint32_t unused;

	return find_offering(flags, &unused);
}

uint32_t pin_targets_for_malloc(void)
{
	uint32_t all;
	uint32_t barred = find_offering(PIN_OFFER_HEAP_ON_REQUEST, &all);

	return pin_targets_were_asked_for_malloc() ? all : all & ~barred;
}

void pin_targets_ask_for_malloc(void)
{
	pin_store(&is_asked_for_malloc, true);
}

bool pin_targets_were_asked_for_malloc(void)
{
	return pin_load(&is_asked_for_malloc);
}

static bool is_active(const struct slot *slot)
{
	return pin_load(&slot->active_serial) != 0;
}

static void set_active(struct slot *slot, bool wanted)
{
	uint32_t bit = 1U << (slot - slots);

	pin_store(&slot->active_serial, wanted ? slot->target.serial : 0);
	pin_store(&active, wanted ? pin_load(&active) | bit : pin_load(&active) & ~bit);
}

static bool is_named(const struct slot *slot, const char *name)
{
	return name && pin_slice_is(pin_slice_of(name), slot->target.ops.name);
}

static struct slot *find_named(const char *name)
{
	for (struct slot *slot = slots; slot < slots + PIN_MAX_PLUGINS; slot++)
		if (is_active(slot) && is_named(slot, name))
			return slot;
	return NULL;
}

static int sort_active(int order[PIN_MAX_PLUGINS])
{
	int count = 0;

	for (int index = 0; index < PIN_MAX_PLUGINS; index++) {
		if (!is_active(&slots[index]))
			continue;
		int place = count++;

		for (; place > 0 && slots[order[place - 1]].rank > slots[index].rank; place--)
			order[place] = order[place - 1];
		order[place] = index;
	}
	return count;
}

static const struct pin_target *use_and_unlock(struct slot *slot, enum pin_target_use use)
{
	if (slot)
		slot->users[use]++;
	pin_unlock(&lock);
	return slot ? &slot->target : NULL;
}

const struct pin_target *pin_target_get(int slot)
{
	pin_lock(&lock);
	return use_and_unlock(is_active(&slots[slot]) ? &slots[slot] : NULL, PIN_USE_CALL);
}

const struct pin_target *pin_target_get_named(const char *name, enum pin_target_use use)
{
	pin_lock(&lock);
	return use_and_unlock(find_named(name), use);
}

const struct pin_target *pin_target_get_provider(void)
{
	pin_lock(&lock);
	return use_and_unlock(provider && is_active(provider) ? provider : NULL, PIN_USE_PROVIDER);
}

const struct pin_target *pin_target_get_device(int device, int *ordinal)
{
	int order[PIN_MAX_PLUGINS];
	struct slot *found = NULL;

	pin_lock(&lock);
	for (int i = 0, count = sort_active(order); i < count && device >= 0; i++) {
		*ordinal = device;
		device -= slots[order[i]].target.offer.device_count;
		if (device < 0)
			found = &slots[order[i]];
	}
	return use_and_unlock(found, PIN_USE_CALL);
}

void pin_target_put(const struct pin_target *target, enum pin_target_use use)
{
	pin_lock(&lock);
	slots[target->slot].users[use]--;
	pin_unlock(&lock);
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

bool pin_target_is_provider(const struct pin_target *target)
{
	pin_lock(&lock);
	bool is_provider = provider == &slots[target->slot];

	pin_unlock(&lock);
	return is_provider;
}

int pin_target_order(int order[PIN_MAX_PLUGINS])
{
	pin_lock(&lock);
	int count = sort_active(order);

	pin_unlock(&lock);
	return count;
}

/* Counts the devices that come before the named plugin's, or all of them. */
static int count_devices_before(const struct slot *end)
{
	int order[PIN_MAX_PLUGINS];
	int devices = 0;

	for (int i = 0, count = sort_active(order); i < count && &slots[order[i]] != end; i++)
		devices += slots[order[i]].target.offer.device_count;
	return devices;
}

int pin_target_count_devices(void)
{
	pin_lock(&lock);
	int count = count_devices_before(NULL);

	pin_unlock(&lock);
	return count;
}

int pin_target_find_device(const char *name, int ordinal)
{
	int device = -1;

	pin_lock(&lock);
	const struct slot *slot = find_named(name);

	if (slot && ordinal >= 0 && ordinal < slot->target.offer.device_count)
		device = count_devices_before(slot) + ordinal;
	pin_unlock(&lock);
	return device;
}

uint64_t pin_target_resets(const struct pin_target *target)
{
	return pin_load(&slots[target->slot].resets);
}

void pin_target_note_resets(const struct pin_target *target, uint64_t count)
{
	pin_store(&slots[target->slot].resets, count);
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

const struct pin_target *pin_target_add(const struct pin_target *started, int rank,
					struct pin_error *error)
{
	struct slot *slot = slots;

	pin_lock(&lock);
	while (slot < slots + PIN_MAX_PLUGINS && slot->is_taken)
		slot++;
	const char *name = lasting_name(started->ops.name);

	if (!name || slot == slots + PIN_MAX_PLUGINS) {
		pin_unlock(&lock);
		if (name)
			pin_fail(error, ENOSPC, "%d plugins are in use already", PIN_MAX_PLUGINS);
		else
			pin_refuse_metadata(error);
		return NULL;
	}
	slot->target = *started;
	slot->target.ops.name = name;
	slot->target.slot = (int)(slot - slots);
	slot->target.serial = ++last_serial;
	slot->rank = rank;
	slot->is_taken = true;
	pin_store(&slot->resets, 0);
	set_active(slot, true);
	pin_unlock(&lock);
	return &slot->target;
}

void pin_target_set_provider(const struct pin_target *target)
{
	pin_lock(&lock);
	provider = &slots[target->slot];
	pin_unlock(&lock);
}

static bool may_close(const struct slot *slot, const char *name, struct pin_error *error)
{
	if (!slot || !slot->target.is_attached)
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
		set_active(slot, false);
	pin_unlock(&lock);
	return closes ? &slot->target : NULL;
}

void pin_target_reopen(const struct pin_target *target)
{
	pin_lock(&lock);
	set_active(&slots[target->slot], true);
	pin_unlock(&lock);
}

bool pin_target_has_users(const struct pin_target *target)
{
	pin_lock(&lock);
	bool has_users = slots[target->slot].users[PIN_USE_CALL] != 0;

	pin_unlock(&lock);
	return has_users;
}

void pin_target_remove(const struct pin_target *target)
{
	pin_lock(&lock);
	slots[target->slot].is_taken = false;
	if (provider == &slots[target->slot])
		provider = NULL;
	pin_unlock(&lock);
}

void pin_target_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD) {
		provider = NULL;
		for (struct slot *slot = slots; slot < slots + PIN_MAX_PLUGINS; slot++) {
			if (!slot->is_taken)
				continue;
			set_active(slot, false);
			slot->is_taken = false;
			memset(slot->users, 0, sizeof(slot->users));
		}
	}
	pin_lock_over_fork(&lock, phase);
}
