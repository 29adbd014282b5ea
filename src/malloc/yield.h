/* yield.h - unpin parts of the locked heap, so that what the program asks for by name comes first.
 */
#ifndef PIN_MALLOC_YIELD_H
#define PIN_MALLOC_YIELD_H

#include "base/error.h"

/* For an mlock of the program's that has failed, and for a request that is about to.  Both return
 * whether the heap has made room, and do nothing if all of its room would not be enough. */
bool pin_yield_to_lock(size_t size);
bool pin_yield_to_request(size_t size, const struct pin_error *error);

#endif
