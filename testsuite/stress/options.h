/* options.h - the variables that steer the stress programs, and their clock. */
#ifndef TEST_STRESS_OPTIONS_H
#define TEST_STRESS_OPTIONS_H

#include <stdint.h>

/* PIN_STRESS_SEED chooses the operations, though not how the threads interleave. */
uint64_t stress_seed(void);

/* PIN_STRESS_SECONDS is the time that a program's scenarios share.  0 asks for a short run. */
double stress_seconds(void);

/* In seconds. */
double now(void);

#endif
