/* inbox.c - sort blocks by home, and keep a stack of them in each. */
#include "heap/inbox.h"

#include "base/meta.h"
#include "heap/slab.h"

#include <string.h>

enum { MOST_BLOCKS = 512, LEAST_RUN = 8 };
#define MOST_BYTES (128 * PIN_KIB)

/* Moves the blocks of one home to the front, and returns how many they are.  Adds up their bytes.
 */
static size_t gather(size_t home, struct pin_slot *slots, size_t count, size_t *bytes)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++) {
		struct pin_slot slot = slots[i];
		uint64_t entry = pin_map_entry(slot.block);

		if (pin_packed_home(entry) != home)
			continue;
		*bytes += pin_class_size(pin_packed_class(entry));
		slots[i] = slots[found];
		slots[found++] = slot;
	}
	return found;
}

static bool has_room(const struct pin_home *home, size_t count)
{
	return home && pin_load(&home->open_caches) > 0 &&
	       pin_load(&home->inbox.count) + count <= MOST_BLOCKS;
}

static bool put(struct pin_home *home, const struct pin_slot *slots, size_t count, size_t bytes)
{
	struct pin_inbox *inbox = &home->inbox;

	PIN_GUARD(pin_home_lock(home));
	size_t waiting = pin_load(&inbox->count);

	if (!has_room(home, count) || inbox->bytes + bytes > MOST_BYTES)
		return false;
	if (!inbox->slots && !(inbox->slots = pin_meta_alloc(MOST_BLOCKS * sizeof(*slots))))
		return false;
	memcpy(inbox->slots + waiting, slots, count * sizeof(*slots));
	pin_store(&inbox->count, waiting + count);
	inbox->bytes += bytes;
	return true;
}

/* Blocks that come slab by slab cost their slabs little, and less than slots cost to pass on. */
static bool begins_with_run(const struct pin_slot *slots, size_t count)
{
	uint64_t entry = pin_map_entry(slots->block);
	size_t length = 1;

	while (length < pin_min(count, LEAST_RUN) && pin_map_entry(slots[length].block) == entry)
		length++;
	return length == LEAST_RUN;
}

void pin_inboxes_deliver(struct pin_slot *slots, size_t count)
{
	for (size_t found; count > 0; slots += found, count -= found) {
		size_t home = pin_packed_home(pin_map_entry(slots->block));
		size_t bytes = 0;

		if (!has_room(pin_homes[home], count) || begins_with_run(slots, count)) {
			pin_slabs_give(slots, count);
			return;
		}
		found = gather(home, slots, count, &bytes);
		if (!put(pin_homes[home], slots, found, bytes))
			pin_slabs_give(slots, found);
	}
}

size_t pin_inbox_collect(struct pin_home *home, struct pin_slot *slots)
{
	struct pin_inbox *inbox = &home->inbox;

	PIN_GUARD(pin_home_lock(home));
	size_t count = pin_min(pin_load(&inbox->count), PIN_INBOX_BATCH);
	size_t left = pin_load(&inbox->count) - count;

	if (count > 0)
		memcpy(slots, inbox->slots + left, count * sizeof(*slots));
	pin_store(&inbox->count, left);
	if (left == 0)
		inbox->bytes = 0;
	return count;
}

void pin_inbox_empty(struct pin_home *home)
{
	struct pin_slot slots[PIN_INBOX_BATCH];
	size_t count;

	do
		pin_slabs_give(slots, count = pin_inbox_collect(home, slots));
	while (count == PIN_INBOX_BATCH);
}

size_t pin_bytes_of(const struct pin_slot *slots, size_t count)
{
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++)
		bytes += pin_class_size(pin_packed_class(pin_map_entry(slots[i].block)));
	return bytes;
}

size_t pin_inbox_bytes(struct pin_home *home)
{
	PIN_GUARD(pin_home_lock(home));
	return pin_bytes_of(home->inbox.slots, pin_load(&home->inbox.count));
}
