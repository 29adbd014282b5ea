/* report-json.c - the survey, for programs.  docs/command.md lists the keys. */
#include "tool/info/json.h"
#include "tool/info/survey.h"

static void print_plugins(const struct survey *survey)
{
	json_open("plugins", '[');
	for (int i = 0; i < survey->plugin_count; i++) {
		json_open(NULL, '{');
		json_text("name", survey->plugins[i].name);
		json_text("path", survey->plugins[i].path);
		json_text("role", survey->plugins[i].role);
		json_text("reason", survey->plugins[i].reason);
		json_close('}');
	}
	json_close(']');
}

static void print_devices(const struct survey *survey)
{
	pin_device_info_t device;

	json_open("devices", '[');
	for (int i = 0; survey_device(survey, i, &device); i++) {
		json_open(NULL, '{');
		json_text("plugin", device.plugin);
		json_index("ordinal", device.ordinal);
		json_text("name", device.name);
		json_index("node", device.node);
		json_close('}');
	}
	json_close(']');
}

static void print_limits(const struct survey *survey)
{
	const struct machine *machine = &survey->machine;

	json_open("limits", '{');
	json_size("memlock", machine->memlock);
	json_size("memlock_hard", machine->memlock_hard);
	json_bool("memlock_lifted", machine->memlock_is_lifted);
	json_bool("mlock_nominal", machine->mlock_is_nominal);
	json_size("cgroup", machine->memory.cgroup_limit);
	json_size("cgroup_available", machine->memory.cgroup_available);
	json_size("memory", machine->memory.machine_total);
	json_size("memory_available", machine->memory.machine_available);
	json_size("budget", survey->budget);
	json_size("cache_max", survey->idle_cap);
	json_close('}');
}

static void print_huge_pages(const struct machine *machine)
{
	json_open("huge_pages", '{');
	json_text("transparent", machine->transparent_huge_pages);
	json_size("transparent_size", pin_huge_page_size());
	json_size("hugetlb_size", pin_hugetlb_page_size());
	json_size("hugetlb_total", machine->hugetlb_total);
	json_size("hugetlb_free", machine->hugetlb_free);
	json_close('}');
}

static void print_nodes(const struct machine *machine)
{
	json_open("nodes", '[');
	for (int i = 0; i < machine->node_count; i++) {
		json_open(NULL, '{');
		json_index("node", machine->nodes[i].number);
		json_text("cpus", machine->nodes[i].cpus);
		json_size("memory", machine->nodes[i].memory);
		json_size("free", machine->nodes[i].free);
		json_close('}');
	}
	json_close(']');
}

static void print_names(const char *key, const char *const *names, int count)
{
	json_open(key, '[');
	for (int i = 0; i < count; i++)
		json_text(NULL, names[i]);
	json_close(']');
}

static const char *state_name(pin_state_t state)
{
	static const char *const names[] = { [PIN_STATE_UNKNOWN] = "unknown",
					     [PIN_STATE_PAGEABLE] = "pageable",
					     [PIN_STATE_LOCKED] = "locked",
					     [PIN_STATE_DEVICE] = "device" };

	return names[state];
}

static void print_test(const struct test_allocation *test)
{
	json_open("allocation", '{');
	json_size("size", test->size);
	json_bool("pinned", test->block.state >= PIN_STATE_LOCKED);
	json_text("state", test->error[0] ? NULL : state_name(test->block.state));
	json_size("kernel_locked", test->kernel_locked);
	print_names("plugins", test->block.plugins, test->block.plugin_count);
	print_names("refused", test->block.refused, test->block.refused_count);
	json_text("error", test->error);
	json_close('}');
}

static void print_verdict(const struct survey *survey)
{
	static const char *const limits[] = {
		[LIMIT_CONFLICT] = "conflict", [LIMIT_FAILURE] = "failure",
		[LIMIT_MEMLOCK] = "memlock",   [LIMIT_BUDGET] = "budget",
		[LIMIT_CGROUP] = "cgroup",     [LIMIT_MEMORY] = "memory"
	};

	json_size("pinnable", survey->pinnable);
	json_text("limited_by", limits[survey->limit]);
	json_open("remedies", '[');
	for (int i = 0; i < survey->remedy_count; i++) {
		json_open(NULL, '{');
		json_text("where", survey->remedies[i].where);
		json_text("action", survey->remedies[i].action);
		json_close('}');
	}
	json_close(']');
}

void print_survey_json(const struct survey *survey)
{
	json_open(NULL, '{');
	json_text("version", pin_version());
	json_text("method", survey->method);
	json_text("conflict", survey->conflict);
	print_plugins(survey);
	print_devices(survey);
	print_limits(survey);
	print_huge_pages(&survey->machine);
	print_nodes(&survey->machine);
	print_test(&survey->test);
	print_verdict(survey);
	json_close('}');
}
