/* room.h - whether the machine and the cgroups have room for pages that are about to be pinned. */
#ifndef PIN_ROOM_H
#define PIN_ROOM_H

#include "base/memory.h"
#include "region/placement.h"

struct pin_claim {
	size_t bytes;
	int ledger_count;
	int ledgers[PIN_MOST_LIMITS]; /* a descriptor for each limit, or -1 */
};

/* Checks that `bytes` can be faulted in without waking the OOM killer, and sets them aside against
 * the checks of other threads and processes until pin_room_release().  May wait for their claims.
 */
bool pin_room_claim(struct pin_claim *claim, const struct pin_placement *placement, size_t bytes,
		    struct pin_error *error);
void pin_room_release(struct pin_claim *claim);

/* Whether there would be room if nobody else were about to pin.  Sets nothing aside. */
bool pin_room_could_fit(const struct pin_placement *placement, size_t bytes,
			struct pin_error *error);

/* Whether there is so much room that to claim all of `bytes` will hardly hold up anyone. */
bool pin_room_is_ample(const struct pin_placement *placement, size_t bytes);

/* For a forked child, which has none of its parent's threads. */
void pin_room_reset(void);

#endif
