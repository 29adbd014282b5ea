/* notice.h - tell the user that a GPU runtime does not know the heap. */
#ifndef PIN_NOTICE_H
#define PIN_NOTICE_H

/* After a driver's library has been loaded.  May call malloc. */
void pin_notice_drivers(void);

/* For a forked child: what it has inherited is for its parent to speak of. */
void pin_notice_leave_to_parent(void);

#endif
