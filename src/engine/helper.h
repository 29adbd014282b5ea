/* helper.h - the one thread that calls drivers for those who must not, or need not wait. */
#ifndef PIN_HELPER_H
#define PIN_HELPER_H

#include "base/lock.h"

/* Set on the helper, whose own calls to malloc must not give it more work. */
extern PIN_TLS bool pin_is_helper;

/* May create the thread, which calls malloc.  Returns whether it will work. */
bool pin_helper_start(void);

/* The same for a forked child, which has inherited the exit handler that stops the thread. */
void pin_helper_start_again(void);

/* For a request that has stopped waiting for the targets: has them started once that is possible,
 * so that its region reaches the devices even if no other request comes. */
void pin_helper_start_targets(void);

/* Has the backlog worked off in the background, or here if there can be no helper. */
void pin_helper_take_backlog(void);

/* Call after starting a driver, whose exit handlers would otherwise run while the helper does. */
void pin_helper_stop_before_drivers(void);

/* What a round can do besides working off the backlog. */
enum { PIN_COLLECT_HOLDS = 1, PIN_AWAIT_OTHERS_RELEASES = 2 };

/* Asks for a round with those tasks, and returns its number.  The second waits for that round's
 * end, and returns false at the deadline. */
uint32_t pin_helper_ask(unsigned int tasks);
bool pin_helper_await(uint32_t round, uint64_t deadline);

/* False if there is no helper, or it has stopped as the process is exiting. */
bool pin_helper_is_at_work(void);

void pin_helper_fork(enum pin_fork_phase phase);

#endif
