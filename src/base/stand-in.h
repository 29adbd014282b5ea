/* stand-in.h - give a forked child copies of pages that the fork leaves out.
 *
 * One fork at a time: the caller has every lock from the first call to the last. */
#ifndef PIN_STAND_IN_H
#define PIN_STAND_IN_H

#include "base/compiler.h"

/* Whole pages of one private mapping, which have MADV_DONTFORK. */
struct pin_stand_in {
	struct pin_stand_in *next;
	char *start;
	size_t size;
	int protection;
	bool is_wiped; /* the child is to find zeroes */

	/* The forking thread's frames are here, so they change until the very fork. */
	bool has_frames;

	char *copy; /* NULL if there was no memory for one */
};

/* For the handler before a fork, as its last act.  False if there was no memory to begin with:
 * then nothing is copied, and the calls below are left out. */
bool pin_stand_ins_prepare(struct pin_stand_in *list);

/* For the handlers after it, as their first.  The list is the caller's again afterwards. */
void pin_stand_ins_discard(void);
void pin_stand_ins_install(void);

#endif
