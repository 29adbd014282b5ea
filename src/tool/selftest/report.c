/* report.c - print the trials, as text or as JSON. */
#include "tool/command.h"
#include "tool/info/json.h"
#include "tool/selftest/trial.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

static const char *const results[OUTCOMES] = { [PASSED] = "pass",
					       [FAILED] = "fail",
					       [UNJUDGED] = "not judged",
					       [SKIPPED] = "skip",
					       [OBSERVED] = "observed" };

const char *method_name(pin_method_t method)
{
	static const char *const names[] = { [PIN_METHOD_MLOCK] = "mlock",
					     [PIN_METHOD_REGISTER] = "register",
					     [PIN_METHOD_DRIVER] = "driver" };

	return names[method];
}

static bool is_check(const struct trial *trial)
{
	return !(trial->probe->flags & OBSERVES);
}

int count_outcomes(enum outcome outcome)
{
	int count = 0;

	for (int i = 0; i < plan->trial_count; i++)
		count += is_check(&plan->trials[i]) && plan->trials[i].outcome == outcome;
	return count;
}

static void for_each_check(void (*print)(const struct trial *trial))
{
	for (int subject = 0; subject < plan->subject_count; subject++) {
		for (int i = 0; i < plan->trial_count; i++) {
			const struct trial *trial = &plan->trials[i];

			if (is_check(trial) && trial->subject == &plan->subjects[subject])
				print(trial);
		}
	}
}

static void for_each_observation(void (*print)(const struct trial *trial))
{
	for (int i = 0; i < plan->trial_count; i++) {
		if (!is_check(&plan->trials[i]))
			print(&plan->trials[i]);
	}
}

static const char *kernel_name(void)
{
	static char text[sizeof(struct utsname)];
	struct utsname system = { 0 };

	uname(&system);
	snprintf(text, sizeof(text), "%s %s %s", system.sysname, system.release, system.machine);
	return text;
}

static PIN_PRINTF(1, 2) void print_line(const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (size_t end = strlen(line); end > 0 && line[end - 1] == ' ';)
		line[--end] = '\0';
	puts(make_printable(line));
}

static void print_check_line(const struct trial *trial)
{
	print_line("%s  %-6s %-9s %-14s %s",
		   trial->outcome == FAILED ? "FAIL" : results[trial->outcome],
		   trial->subject->name, method_name(trial->method) ?: "-", trial->probe->name,
		   trial->probe->flags & STARTS && !trial->detail[0] ? trial->subject->device
								     : trial->detail);
}

static void print_observation_line(const struct trial *trial)
{
	print_line("%-25s %-12s %s", trial->probe->name,
		   trial->outcome == OBSERVED ? trial->answer : "skipped", trial->detail);
}

/* A long list of one excuse would hide the checks. */
static void print_observations(void)
{
	const struct trial *first = NULL;
	bool is_one_excuse = true;

	for (const struct trial *trial = plan->trials; trial < plan->trials + plan->trial_count;
	     trial++) {
		if (is_check(trial))
			continue;
		first = first ?: trial;
		is_one_excuse &= trial->outcome == SKIPPED && !strcmp(trial->detail, first->detail);
	}
	if (!first)
		return;
	putchar('\n');
	if (is_one_excuse) {
		print_line("The observations of CUDA were skipped: %s.", first->detail);
	} else {
		puts("What the CUDA driver does; none of it counts as a failure:");
		for_each_observation(print_observation_line);
	}
}

void print_report_text(void)
{
	bool has_device = false;

	print_line("pinalloc %s on %s", pin_version(), kernel_name());
	putchar('\n');
	for_each_check(print_check_line);
	print_observations();
	for (int i = 1; i < plan->subject_count; i++)
		has_device |= plan->subjects[i].has_started;
	printf("\nChecks: %d passed, %d failed, %d skipped", count_outcomes(PASSED),
	       count_outcomes(FAILED), count_outcomes(SKIPPED));
	if (count_outcomes(UNJUDGED))
		printf(", %d not judged", count_outcomes(UNJUDGED));
	puts(has_device ? "." : ".  No device was checked.");
}

static void close_trial(const struct trial *trial)
{
	json_text("detail", trial->detail);
	json_size("milliseconds", (size_t)(trial->seconds * 1e3));
	json_close('}');
}

static void print_check_object(const struct trial *trial)
{
	json_open(NULL, '{');
	json_text("plugin", trial->subject->name);
	json_text("method", method_name(trial->method));
	json_text("name", trial->probe->name);
	json_text("result", results[trial->outcome]);
	close_trial(trial);
}

static void print_observation_object(const struct trial *trial)
{
	json_open(NULL, '{');
	json_text("name", trial->probe->name);
	json_text("result", results[trial->outcome]);
	json_text("answer", trial->answer);
	close_trial(trial);
}

static void print_plugin_object(const struct subject *subject)
{
	json_open(NULL, '{');
	json_text("name", subject->name);
	json_index("devices", subject->device_count);
	json_text("device", subject->device);
	json_close('}');
}

void print_report_json(void)
{
	json_open(NULL, '{');
	json_text("version", pin_version());
	json_text("kernel", kernel_name());
	json_index("passed", count_outcomes(PASSED));
	json_index("failed", count_outcomes(FAILED) + count_outcomes(UNJUDGED));
	json_index("not_judged", count_outcomes(UNJUDGED));
	json_index("skipped", count_outcomes(SKIPPED));
	json_open("plugins", '[');
	for (int i = 1; i < plan->subject_count; i++) {
		if (plan->subjects[i].has_started)
			print_plugin_object(&plan->subjects[i]);
	}
	json_close(']');
	json_open("checks", '[');
	for_each_check(print_check_object);
	json_close(']');
	json_open("observations", '[');
	for_each_observation(print_observation_object);
	json_close(']');
	json_close('}');
}
