/* helper.h - the one thread that calls drivers for those who must not: free and malloc. */
#ifndef PIN_HELPER_H
#define PIN_HELPER_H

#include "base/lock.h"

/* Set on the helper, whose own calls to malloc must not give it more work. */
extern PIN_PRIVATE PIN_TLS bool pin_is_helper;

/* These two may create the thread, which calls malloc. */
void pin_helper_start(void);

/* The plugin's driver library is loaded: watch for the program to start it.  There is one
 * such plugin, and its name must last. */
PIN_PRIVATE void pin_helper_watch(const char *plugin);

bool pin_helper_is_running(void);

/* Call after joining a driver, whose exit handlers would otherwise run while the helper does. */
void pin_helper_stop_before_drivers(void);

/* Tells it that there are regions to register or release.  Safe anywhere. */
void pin_helper_ring(void);

/* These wait a short while for it to do a round of its work, the second with the holds. */
void pin_helper_await_round(void);
void pin_helper_collect_holds(void);

/* A child may join a driver that it starts itself, but must never call one that its parent had
 * started.  So this asks the watched driver, before its own fork handlers lock it.  Without
 * it, the child joins none. */
PIN_PRIVATE void pin_helper_before_fork(void);
void pin_helper_fork(enum pin_fork_phase phase);

#endif
