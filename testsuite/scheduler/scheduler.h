/* scheduler.h - run one thread at a time, and let a seed decide which.
 *
 * Threads are real, as the product has thread-local data, but all except one are asleep.  So the
 * test's own code needs no lock, and adds no ordering that could hide a race in the product.  Time
 * is simulated too, and a run depends on nothing but the seed and the binary. */
#ifndef TEST_SCHEDULER_SCHEDULER_H
#define TEST_SCHEDULER_SCHEDULER_H

#include "base/time.h"

/* Of a whole run: a thread's number is never used again.  The main thread is 0. */
enum { MOST_THREADS = 32 };

#define CALLER __builtin_return_address(0)

void scheduler_seed(uint64_t seed);

/* A number below `sides`, from the seed. */
uint64_t roll(uint64_t sides);

/* A point at which another thread may take over.  `place` is where in the code it lies. */
void may_switch(const void *place);

int current_thread(void);
int threads_started(void);
int start_thread(void *(*body)(void *), void *arg);
void join_thread(int thread);

/* As a futex.  A sleep returns false if the deadline has ended it. */
bool sleep_while(const void *word, uint32_t value, uint64_t deadline);
void wake(const void *word, int most);

uint64_t simulated_now(void);
void sleep_for(uint64_t nanoseconds); /* while the others run */
void pass_time(uint64_t nanoseconds); /* at once */

/* The same for two runs only if they switched threads at the same points. */
uint64_t schedule_fingerprint(void);

/* These end the run.  The first prints the source line of a place, to go with the message. */
void print_place(const char *label, const void *place);
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

#define expect(condition) \
	((condition) ? (void)0 : fail("%s:%d: expected %s", __FILE__, __LINE__, #condition))

#endif
