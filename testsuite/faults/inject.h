/* inject.h - make one of the library's system calls fail at its Nth use. */
#ifndef TEST_FAULTS_INJECT_H
#define TEST_FAULTS_INJECT_H

#include "support/helpers.h"

#define WRAPPER(type, name, parameters) \
	type __real_##name parameters;  \
	type __wrap_##name parameters;  \
	type __wrap_##name parameters

struct fault {
	const char *call;
	int error;
	bool is_universal; /* the scenarios make this call on every machine */
};

extern const struct fault faults[];
extern const int fault_count;

/* Runs trial(arg) in a child for N = 1, 2, ... until the call is not made N times: once with only
 * the Nth use failing, and once with all from there on.  Returns the last N that was reached. */
int sweep(const struct fault *fault, void (*trial)(void *), void *arg);

/* Within a trial.  Only the calls between these two count. */
void begin_failing(void);
void end_failing(void);
bool is_failing(const char *call);
bool keeps_failing(const char *call);

/* What the library has mapped for regions, and not unmapped. */
size_t mapped_region_bytes(void);
long records_in_use(void);

/* Runs action() once, in place of another thread, when a record is next asked for. */
void before_next_record(void (*action)(void));

/* Asks the kernel, in a way that never fails on purpose. */
bool is_page_locked(const void *address);

__attribute__((noreturn)) void report_unmet(const char *condition);
#define expect(condition) ((condition) ? (void)0 : report_unmet(#condition))

#endif
