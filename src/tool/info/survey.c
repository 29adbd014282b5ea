/* survey.c - start the plugins, try an allocation, and note what happens. */
#include "tool/info/survey.h"

#include "api/frontend.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_TEST PIN_MIB
#define SMALLEST_TEST 64

bool survey_device(const struct survey *survey, int number, pin_device_info_t *device)
{
	*device = (pin_device_info_t){ .struct_size = sizeof(*device) };
	return survey->conflict[0] == '\0' && pin_device_info(number, device) == 0;
}

static const char *find_provider(const struct survey *survey)
{
	pin_device_info_t device;

	for (int i = 0; survey_device(survey, i, &device); i++) {
		if (device.is_provider)
			return device.plugin;
	}
	return NULL;
}

static struct plugin_report report_plugin(const struct pin_plugin_file *file, const char *provider)
{
	struct plugin_report report = { file->name, file->path, "skipped", file->why.text };

	if (file->state == PIN_FILE_ACTIVE) {
		bool registers = file->target.offer.flags & PIN_OFFER_REGISTER;

		report.reason = NULL;
		if (provider && strcmp(provider, file->name) == 0)
			report.role = "provider";
		else
			report.role = registers ? "registers" : "unused";
	} else if (file->state == PIN_FILE_BROKEN) {
		report.role = "broken";
	} else if (file->state == PIN_FILE_CONFLICT) {
		report.role = "conflict";
	} else if (file->state != PIN_FILE_SKIPPED && file->why.code != EAGAIN) {
		report.reason = "it was not started because of the conflict";
	}
	return report;
}

static void start_plugins(struct survey *survey)
{
	const struct pin_plugin_file *file;

	/* Only pin_init() survives a conflict, so it comes first. */
	if (pin_init() != 0)
		snprintf(survey->conflict, sizeof(survey->conflict), "%s", pin_last_error());
	survey->provider = find_provider(survey);
	while ((file = pin_core.plugin_file(survey->plugin_count)))
		survey->plugins[survey->plugin_count++] = report_plugin(file, survey->provider);
}

/* A failure is to be reported, whatever PINALLOC_ALLOCATOR asks of it. */
static void disarm_default_allocator(void)
{
	struct pin_error ignored;
	struct pin_allocator *allocator = pin_core.allocator_use(NULL, "pinalloc info", &ignored);

	if (allocator && allocator->fallback == PIN_ATV_ABORT_FB)
		allocator->fallback = PIN_ATV_NULL_FB;
}

static void try_allocation(struct test_allocation *test, size_t pinnable)
{
	size_t locked_before = read_locked_bytes();

	disarm_default_allocator();
	test->size = LARGEST_TEST;
	while (test->size > SMALLEST_TEST && test->size > pinnable / 4)
		test->size /= 2;

	void *block = pin_alloc(test->size, NULL);

	test->block.struct_size = sizeof(test->block);
	if (!block || pin_query(memset(block, 1, test->size), &test->block) != 0)
		snprintf(test->error, sizeof(test->error), "%s", pin_last_error());
	test->kernel_locked = pin_excess(read_locked_bytes(), locked_before);
	pin_free(block);
	pin_trim();
}

/* If even the smallest request fails well within the limits, raising them would not help. */
static void judge_failure(struct survey *survey)
{
	if (!survey->test.error[0] || survey->pinnable < LARGEST_TEST)
		return;

	void *block = pin_alloc(SMALLEST_TEST, NULL);

	if (!block) {
		survey->pinnable = 0;
		survey->limit = LIMIT_FAILURE;
		survey->remedy_count = 0;
	}
	pin_free(block);
}

static const char *method_name(const struct survey *survey)
{
	static const char *const names[] = { [PIN_METHOD_NONE] = "none",
					     [PIN_METHOD_MLOCK] = "mlock",
					     [PIN_METHOD_REGISTER] = "register",
					     [PIN_METHOD_DRIVER] = "driver" };

	if (survey->conflict[0])
		return names[PIN_METHOD_NONE];
	/* What happened to the test block, or else what was to happen. */
	return names[survey->test.block.method ?: pin_core.effective_method(PIN_METHOD_NONE)];
}

void take_survey(struct survey *survey)
{
	read_machine(&survey->machine);
	start_plugins(survey);
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	pin_get_stats(&stats);
	survey->budget = stats.budget_bytes;
	survey->idle_cap = pin_core.idle_cap();
	judge_limits(survey);
	if (survey->conflict[0])
		snprintf(survey->test.error, sizeof(survey->test.error),
			 "a program that allocates would abort because of the conflict");
	else
		try_allocation(&survey->test, survey->pinnable);
	judge_failure(survey);
	survey->method = method_name(survey);
}
