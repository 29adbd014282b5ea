/* report-text.c - the survey, for people. */
#include "api/frontend.h"
#include "tool/info/survey.h"

#include <stdio.h>

#define LABEL "  %-12s "
#define LIMIT_TEXT(bytes) ((bytes) == SIZE_MAX ? "unlimited" : PIN_SIZE(bytes))

static void print_plugins(const struct survey *survey)
{
	puts("\nPlugins");
	for (int i = 0; i < survey->plugin_count; i++) {
		const struct plugin_report *plugin = &survey->plugins[i];

		printf(LABEL "%s%s%s\n", plugin->name, plugin->role, plugin->reason ? ": " : "",
		       plugin->reason ? plugin->reason : "");
		printf(LABEL "%s\n", "", plugin->path);
	}
	if (survey->plugin_count == 0)
		puts("  none");
}

static void print_devices(const struct survey *survey)
{
	pin_device_info_t device;
	int number = 0;

	puts("\nDevices");
	for (; survey_device(survey, number, &device); number++) {
		printf("  %-12d %s %d: %s, ", number, device.plugin, device.ordinal, device.name);
		if (device.node >= 0)
			printf("near node %d\n", device.node);
		else
			puts("node unknown");
	}
	if (number == 0)
		puts("  none");
}

static void print_memlock(const struct survey *survey)
{
	const struct machine *machine = &survey->machine;

	printf(LABEL "%s", "memlock", LIMIT_TEXT(machine->memlock));
	if (machine->memlock_hard != machine->memlock)
		printf(" (hard limit %s)", LIMIT_TEXT(machine->memlock_hard));
	if (machine->memlock_is_lifted)
		fputs(", lifted by CAP_IPC_LOCK", stdout);
	else if (survey->provider && machine->memlock != SIZE_MAX)
		printf(", which does not bind %s", survey->provider);
	putchar('\n');
}

static void print_memory_limit(const char *name, size_t limit, size_t available)
{
	printf(LABEL "%s", name, LIMIT_TEXT(limit));
	if (available != SIZE_MAX)
		printf(", with %s available", PIN_SIZE(available));
	putchar('\n');
}

static void print_limits(const struct survey *survey)
{
	const struct memory_limits *memory = &survey->machine.memory;

	puts("\nLimits");
	print_memlock(survey);
	print_memory_limit("cgroup", memory->cgroup_limit, memory->cgroup_available);
	print_memory_limit("memory", memory->machine_total, memory->machine_available);
	printf(LABEL "%s (PINALLOC_MAX); %s may stay idle (PINALLOC_CACHE_MAX)\n", "budget",
	       LIMIT_TEXT(survey->budget), LIMIT_TEXT(survey->idle_cap));
}

static void print_pages(const struct machine *machine)
{
	puts("\nHuge pages");
	printf(LABEL "%s; pages of %s\n", "transparent", machine->transparent_huge_pages,
	       PIN_SIZE(pin_huge_page_size()));
	printf(LABEL "%s, with %s free; pages of %s\n", "hugetlb", PIN_SIZE(machine->hugetlb_total),
	       PIN_SIZE(machine->hugetlb_free), PIN_SIZE(pin_hugetlb_page_size()));
	puts("\nNUMA nodes");
	for (int i = 0; i < machine->node_count; i++) {
		const struct numa_node *node = &machine->nodes[i];

		printf("  %-12d %s, with %s free; CPUs %s\n", node->number, PIN_SIZE(node->memory),
		       PIN_SIZE(node->free), node->cpus ? node->cpus : "none");
	}
	if (machine->node_count == 0)
		puts("  none that the kernel shows");
}

static void print_names(const char *introduction, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
		printf("%s%s", i == 0 ? introduction : ", ", names[i]);
}

static void print_test(const struct test_allocation *test)
{
	printf(LABEL, "allocation");
	if (test->error[0]) {
		printf("failed: %s\n", test->error);
		return;
	}
	printf("%s is %s", PIN_SIZE(test->size),
	       test->block.state >= PIN_STATE_LOCKED ? "pinned" : "NOT pinned");
	if (test->kernel_locked > 0)
		printf("; the kernel locked %s", PIN_SIZE(test->kernel_locked));
	print_names("; known to ", test->block.plugins, test->block.plugin_count);
	print_names("; refused by ", test->block.refused, test->block.refused_count);
	putchar('\n');
}

static void print_verdict(const struct survey *survey)
{
	static const char *const limits[] = { [LIMIT_CONFLICT] = "the conflict between plugins",
					      [LIMIT_FAILURE] = "the failure above",
					      [LIMIT_MEMLOCK] = "the memlock limit",
					      [LIMIT_BUDGET] = "the budget",
					      [LIMIT_CGROUP] = "the cgroup's memory limit",
					      [LIMIT_MEMORY] = "the machine's memory" };

	puts("\nPinning");
	printf(LABEL "%s%s%s\n", "method", survey->method, survey->provider ? ", through " : "",
	       survey->provider ? survey->provider : "");
	print_test(&survey->test);
	if (survey->machine.mlock_is_nominal && survey->test.block.method == PIN_METHOD_MLOCK)
		printf(LABEL "%s\n", "caution",
		       "this looks like gVisor, whose host may still swap locked memory");
	printf(LABEL "up to %s, because of %s\n", "can pin", LIMIT_TEXT(survey->pinnable),
	       limits[survey->limit]);
}

static void print_remedies(const struct survey *survey)
{
	if (survey->conflict[0])
		printf("\nConflict\n  %s\n", survey->conflict);
	if (survey->remedy_count > 0)
		puts("\nTo pin more");
	for (int i = 0; i < survey->remedy_count; i++) {
		printf(LABEL, survey->remedies[i].where);
		for (const char *c = survey->remedies[i].action; *c; c++) {
			putchar(*c);
			if (*c == '\n')
				printf(LABEL, "");
		}
		putchar('\n');
	}
}

void print_survey_text(const struct survey *survey)
{
	printf("pinalloc %s\n", pin_version());
	print_plugins(survey);
	print_devices(survey);
	print_limits(survey);
	print_pages(&survey->machine);
	print_verdict(survey);
	print_remedies(survey);
}
