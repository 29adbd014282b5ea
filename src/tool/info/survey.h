/* survey.h - all that `pinalloc info` finds out, before it is put into words. */
#ifndef PIN_TOOL_SURVEY_H
#define PIN_TOOL_SURVEY_H

#include "tool/info/machine.h"

#include <pinalloc.h>

#define MAX_REMEDIES 4
#define SURVEY_TEXT 1024

struct plugin_report {
	const char *name;
	const char *path;
	const char *role;   /* provider, registers, unused, skipped, broken or conflict */
	const char *reason; /* NULL for one that is in use */
};

struct test_allocation {
	size_t size;
	char error[SURVEY_TEXT]; /* empty if there was a block */
	pin_info_t block;
	size_t kernel_locked; /* what it added to VmLck */
};

enum limit {
	LIMIT_CONFLICT,
	LIMIT_FAILURE,
	LIMIT_MEMLOCK,
	LIMIT_BUDGET,
	LIMIT_CGROUP,
	LIMIT_MEMORY
};

struct remedy {
	const char *where;
	const char *action;
};

struct survey {
	struct machine machine;
	char conflict[SURVEY_TEXT]; /* empty if there is none */
	int plugin_count;
	struct plugin_report plugins[PIN_MAX_PLUGINS];
	const char *provider; /* or NULL */
	const char *method;
	size_t budget;
	size_t idle_cap;
	struct test_allocation test;
	size_t pinnable;
	enum limit limit;
	int remedy_count;
	struct remedy remedies[MAX_REMEDIES];
};

/* `survey` starts out zeroed. */
void take_survey(struct survey *survey);

/* Sets pinnable, limit and the remedies from the rest. */
void judge_limits(struct survey *survey);

/* False past the last device, and after a conflict. */
bool survey_device(const struct survey *survey, int number, pin_device_info_t *device);

void print_survey_text(const struct survey *survey);
void print_survey_json(const struct survey *survey);

#endif
