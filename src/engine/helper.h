/* helper.h - the one thread that calls drivers for those who must not, or need not wait. */
#ifndef PIN_HELPER_H
#define PIN_HELPER_H

#include "base/lock.h"

/* Set on the helper, whose own calls to malloc must not give it more work. */
extern PIN_PRIVATE PIN_TLS bool pin_is_helper;

/* These two may create the thread, which calls malloc.  The first returns whether it will work. */
bool pin_helper_start(void);

/* For malloc.  The plugin's driver library is loaded: watch for the program to start it.  There is
 * one such plugin, and its name must last.  With NULL, this only starts the thread. */
void pin_helper_watch(const char *plugin);

/* For a request that has stopped waiting for the targets: has them started once that is possible,
 * so that its region reaches the devices even if no other request comes. */
void pin_helper_start_targets(void);

/* Has the backlog worked off in the background, or here if there can be no helper. */
void pin_helper_take_backlog(void);

/* The same, and waits until that has been done, for as long as `may_wait` keeps saying so. */
void pin_helper_see_backlog_out(bool (*may_wait)(void));

/* Call after starting a driver, whose exit handlers would otherwise run while the helper does. */
void pin_helper_stop_before_drivers(void);

/* For malloc: waits a short while for a round of its work, perhaps with the holds.  Returns false
 * if there is no helper at work. */
bool pin_helper_await_round(bool with_holds);

/* For malloc: waits for the releases that are queued or under way, as long as memory keeps coming
 * back.  A request that would otherwise fail waits longer for each. */
void pin_helper_await_releases(bool would_fail);

/* A child may join a driver that it starts itself, but must never call one that its parent had
 * started.  So this asks the watched driver, before its own fork handlers lock it.  Without
 * it, the child joins none. */
void pin_helper_before_fork(void);
void pin_helper_fork(enum pin_fork_phase phase);

/* What a front end keeps of its own. */
struct pin_guest {
	void (*decay)(void); /* on the helper, once in each period of a timed decay */
	void (*summarize)(int fd);
};

extern _Atomic(const struct pin_guest *) pin_guest;

#endif
