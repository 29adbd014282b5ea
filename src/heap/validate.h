/* validate.h - check every structure of the heap against the others, in a debug build. */
#ifndef PIN_VALIDATE_H
#define PIN_VALIDATE_H

/* Takes each lock in turn, so other threads may go on.  A fault fails an assertion. */
void pin_heap_validate(void);

#endif
