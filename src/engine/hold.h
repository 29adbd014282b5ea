/* hold.h - keep freed blocks out of use until work on them has ended. */
#ifndef PIN_HOLD_H
#define PIN_HOLD_H

#include "heap/block.h"

/* What a hold waits for: a target's work if it has a target, or else a callback.  With neither,
 * it never ends, and nobody polls or waits for it. */
struct pin_work {
	int (*is_done)(void *arg);
	void *arg;
	const struct pin_target *target; /* as a PIN_USE_HOLD user, which the hold takes over */
	uintptr_t token;                 /* given as the work, and replaced by the plugin's token */
};

bool pin_hold_add(const struct pin_block *block, const struct pin_work *work,
		  struct pin_error *error);

/* Frees a block that the client has from another heap, when the work has ended. */
bool pin_hold_add_others(void *block, const struct pin_work *work, struct pin_error *error);

/* For an address in no block, whose memory the program unpins itself.  That first calls the second,
 * which waits for such holds in a range, except for those that follow a graph. */
bool pin_hold_add_address(const void *address, const struct pin_work *work,
			  struct pin_error *error);
bool pin_holds_wait_in(const void *start, size_t size, struct pin_error *error);

/* For the free of a block that was seen held.  False if its last hold has ended since. */
bool pin_holds_keep(const struct pin_block *block);

/* These poll holds, of each size the oldest first, and recycle the freed blocks that have none
 * left.  The first stops when those make `enough` bytes, and as a rule at a hold that is pending,
 * except with PIN_EVERY_HOLD.  No lock may be held. */
#define PIN_ENDED_HOLDS (SIZE_MAX - 1)
#define PIN_EVERY_HOLD SIZE_MAX
void pin_holds_collect(bool may_call_drivers, size_t enough);
bool pin_holds_wait(struct pin_error *error);

/* For a request of that size which has found no room.  With `may_wait`, it tries again whenever a
 * freed block comes back, until only the program can end the holds that are left, or the time is
 * over.  A refusal is told what the holds on freed blocks keep. */
typedef bool pin_attempt(void *request, struct pin_error *error);
bool pin_holds_retry(pin_attempt *attempt, void *request, size_t size, bool may_wait,
		     struct pin_error *error);

size_t pin_holds_on(const struct pin_block *block);
size_t pin_holds_in(const void *start, size_t size);

/* Of blocks that are freed and held. */
size_t pin_held_bytes(void);

/* The parent's work does not touch a child's copy, so the child ends every hold unasked. */
void pin_holds_end_inherited(void);

extern struct pin_lock pin_holds_lock;

#endif
