/* reclaim.h - work on the whole heap: recovering from a reset, and taking back all that is unused.
 *
 * No lock may be held, except that of the allocators for pin_retire_spoiled(). */
#ifndef PIN_RECLAIM_H
#define PIN_RECLAIM_H

#include "base/lock.h"

/* Stops handing out the memory of spoiled regions.  Calls no driver.  The second does so only if
 * a region has been spoiled since the last time. */
void pin_retire_spoiled(void);
void pin_retire_newly_spoiled(void);

/* Notices device resets, registers again what survived them, and retires the rest. */
void pin_recover(void);

/* Empties the caches and gives up what is then idle.  Returns how many bytes that was.  With
 * `may_call_drivers`, the drivers have let go of them when it returns. */
size_t pin_reclaim(bool ends_reservations, bool may_call_drivers);

/* The same in a sweep, so that it also gets what other threads free meanwhile.  Between the two
 * calls, every free block and extent is in its pool. */
void pin_reclaim_all_begin(bool may_call_drivers);
void pin_reclaim_all_end(bool may_call_drivers);

#endif
