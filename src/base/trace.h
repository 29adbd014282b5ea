/* trace.h - count, time and record the calls that reach a driver or the kernel. */
#ifndef PIN_TRACE_H
#define PIN_TRACE_H

#include "base/error.h"
#include "base/lock.h"
#include "base/time.h"

struct pin_call_totals {
	_Atomic uint64_t count;
	_Atomic uint64_t nanoseconds;
};

extern struct pin_call_totals pin_kernel_calls;
extern struct pin_call_totals pin_driver_calls;
extern atomic_bool pin_tracing;

/* "%p" in the name is the process id, and "%r" the rank, which must last. */
bool pin_trace_start(const char *name, const char *rank, struct pin_error *error);

/* Ends a call that began at `begin`.  The format describes its arguments. */
void pin_trace_call(struct pin_call_totals *totals, uint64_t begin, const char *category,
		    const char *function, int64_t result, const char *format, va_list args)
	PIN_PRINTF(6, 0);

/* The format gives the members of a JSON object. */
void pin_trace_counters(const char *name, const char *format, ...) PIN_PRINTF(2, 3);
void pin_trace_fork(enum pin_fork_phase phase);

#endif
