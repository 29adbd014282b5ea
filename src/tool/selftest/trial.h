/* trial.h - what `pinalloc selftest` tries, and what came of it.
 *
 * A check judges one plugin with one method.  An observation asks the CUDA driver a question to
 * which no answer is wrong.  Either runs in a child, and writes to memory that the parent shares.
 */
#ifndef PIN_SELFTEST_TRIAL_H
#define PIN_SELFTEST_TRIAL_H

#include "api/frontend.h"
#include "tool/workloads/harness.h"

struct driver;

/* What is judged: a plugin, "mlock" for none, or "all" for the plugins together. */
struct subject {
	char name[PIN_NAME_SIZE];
	char entry[PIN_PATH_SIZE];      /* as in PINALLOC_PLUGINS */
	char plugins[PIN_SETTING_TEXT]; /* that variable, for its children */
	const struct driver *driver;
	bool is_optional; /* nobody asked for it, so it need not be installed */

	/* Found by the check `start`. */
	bool has_started;
	bool has_provider;
	bool can_register;
	int device_count;
	char device[160];
	double start_seconds; /* what a new process costs */
};

enum probe_flag {
	OBSERVES = 1,
	STARTS = 2,          /* the driver's speed is still unknown */
	COMES_FIRST = 4,     /* in its process */
	COMES_LAST = 8,      /* the process is of no use afterwards */
	WATCHES_ITSELF = 32, /* for a hang, so it may have all the time that is left */
	INVOLVES_HSA = 16    /* it needs both vendors, and runs with the plugin hsa */
};

/* A check passes by returning, and fails through give_up().  An observation calls answer(). */
struct probe {
	const char *name;
	void (*run)(void);
	unsigned int flags;
	const char *(*excuse)(const struct subject *subject); /* why it cannot run, or NULL */
};

enum outcome { PENDING, PASSED, FAILED, UNJUDGED, SKIPPED, OBSERVED, OUTCOMES };

struct trial {
	const struct probe *probe;
	struct subject *subject;
	pin_method_t method; /* PIN_METHOD_NONE for whichever the library chooses */
	enum outcome outcome;
	char answer[32];
	char detail[512];
	double seconds;
};

#define MAX_SUBJECTS (PIN_MAX_PLUGINS + 2)
#define MAX_TRIALS (MAX_SUBJECTS * 32 + 64) /* the checks of two methods, and the observations */

struct plan {
	int subject_count;
	struct subject subjects[MAX_SUBJECTS];
	int trial_count;
	struct trial trials[MAX_TRIALS];

	double seconds; /* for everything */
	double end;

	/* Of the trial that is running.  The parent reads the first two once the child has ended.
	 */
	struct trial *current;
	double began;
	_Atomic double deadline;
};

extern struct plan *plan;

#define CANNOT_REGISTER "the plugin cannot register memory"

extern const struct probe start_probe;
extern const struct probe together_probe;
extern const struct probe hazards_probe;
extern const struct probe on_use_probe;

/* Each list ends with a null name. */
extern const struct probe checks[];
extern const struct probe start_observations[];
extern const struct probe allocation_observations[];
extern const struct probe registration_observations[];
extern const struct probe stream_observations[];
extern const struct probe context_observations[];

/* plan.c: chooses the subjects, and runs the trials that are named, or else all.  The list ends
 * with NULL. */
void run_selftest(double seconds, char **names);
bool is_trial_name(const char *name);

/* The blocks are another plugin's, and this one does not register them. */
bool sees_pageable_blocks(const struct subject *subject);

/* runner.c: runs the pending trials, in order. */
void run_pending(void);

/* How long a trial must have made no progress to be called hung. */
double patience_for(const struct trial *trial);

/* report.c */
const char *method_name(pin_method_t method); /* NULL for none */
int count_outcomes(enum outcome outcome);
void print_report_text(void);
void print_report_json(void);

/* trial.c */
PIN_PRINTF(3, 4) void conclude(struct trial *trial, enum outcome outcome, const char *format, ...);

/* For the trial that is running.  The first two end the process. */
__attribute__((noreturn)) PIN_PRINTF(1, 2) void leave_unjudged(const char *format, ...);
__attribute__((noreturn)) PIN_PRINTF(1, 2) void skip(const char *format, ...);
PIN_PRINTF(2, 3) void answer(const char *word, const char *format, ...);
double seconds_left(void);
void pause_for(double seconds);

/* Forks a child that cannot outlive its parent, and waits for it. */
pid_t fork_child(void);
int await_child(pid_t child);

#endif
