/* workers.h - the program that runs under the scheduler. */
#ifndef TEST_SCHEDULER_WORKERS_H
#define TEST_SCHEDULER_WORKERS_H

/* Has the plan's workers take their random steps, and returns when they have given back all that
 * they got. */
void run_workers(void);

#endif
