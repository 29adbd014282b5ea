/* turn.h - plugins start, join and stop one at a time.
 *
 * The turn is not a lock: its owner calls drivers, fork does not wait for it,
 * and allocation waits for it only until the first start. */
#ifndef PIN_TURN_H
#define PIN_TURN_H

#include "target/target.h"

/* How long to wait for a start that another thread has begun.  Drivers can take many seconds, but
 * the plugin may also be waiting for this very thread. */
#define PIN_START_PATIENCE (30 * PIN_SECOND)

/* Both fail at once in the thread that has the turn.  The second gives up after `patience` only
 * if the plugin that is starting may be waiting for us; a slow driver is waited for. */
bool pin_turn_take(uint64_t deadline);
bool pin_turn_await(uint64_t patience);
void pin_turn_end(void);
bool pin_turn_is_ours(void);

/* During a turn. */
bool pin_turn_start_plugin(struct pin_target *target, struct pin_error *error);

/* Returns whether any thread had the turn at the fork. */
bool pin_turn_reset_in_child(void);

#endif
