/* lull.h - keep the devices idle while the driver pins or unpins for us.
 *
 * The driver may wait for all the work of a device then, and keep other threads out meanwhile. That
 * work may be waiting for one of them.  It is not enough to see the devices idle first, as the
 * program could queue such work the next moment.  So during a lull, the calls that queue work which
 * can wait for the program are held back.  A lull is short, since the driver has nothing to wait
 * for. */
#ifndef PIN_ON_USE_LULL_H
#define PIN_ON_USE_LULL_H

#include <stdbool.h>
#include <stdint.h>

/* False if the devices stay busy for so many nanoseconds. */
bool begin_lull(uint64_t patience);
void end_lull(void);

#endif
