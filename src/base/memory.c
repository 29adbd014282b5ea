/* memory.c - read the memory limits from /proc and the cgroup files. */
#include "base/memory.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum { PATH_SIZE = 512 };

struct cgroup_files {
	const char *limit;
	const char *usage;
	const char *const file_cache_keys[3];
};

static const struct cgroup_files version_1 = { "memory.limit_in_bytes",
					       "memory.usage_in_bytes",
					       { "total_active_file ", "total_inactive_file " } };
static const struct cgroup_files version_2 = { "memory.max",
					       "memory.current",
					       { "active_file ", "inactive_file " } };

struct cgroup {
	const struct cgroup_files *files;
	char name[PATH_SIZE];   /* within its hierarchy */
	char folder[PATH_SIZE]; /* where that is mounted */
	size_t mount_length;    /* of the part of `folder` that is the mount point */
};

static bool lists_memory(char *comma_separated)
{
	for (const char *word; (word = strsep(&comma_separated, ","));)
		if (strcmp(word, "memory") == 0)
			return true;
	return false;
}

/* "id:controllers:name".  A version 1 memory hierarchy wins, as it has the controller. */
static bool find_group(char *line, void *arg)
{
	struct cgroup *group = arg;

	strsep(&line, ":");
	char *controllers = strsep(&line, ":");

	if (!line)
		return true;
	if (*controllers == '\0')
		group->files = &version_2;
	else if (lists_memory(controllers))
		group->files = &version_1;
	else
		return true;
	snprintf(group->name, sizeof(group->name), "%s", line);
	return group->files != &version_1;
}

/* "id parent device root mount-point ... - type source options" */
static bool find_mount(char *line, void *arg)
{
	struct cgroup *group = arg;
	const char *type = group->files == &version_1 ? " - cgroup " : " - cgroup2 ";

	if (!strstr(line, type) ||
	    (group->files == &version_1 && !lists_memory(strrchr(line, ' ') + 1)))
		return true;
	for (int skipped = 0; skipped < 3; skipped++)
		strsep(&line, " ");
	const char *root = strsep(&line, " ");
	const char *mount_point = strsep(&line, " ");

	if (!mount_point)
		return true;
	size_t root_length = strcmp(root, "/") == 0 ? 0 : strlen(root);
	bool is_under_root = strncmp(group->name, root, root_length) == 0;

	group->mount_length = strlen(mount_point);
	snprintf(group->folder, sizeof(group->folder), "%s%s", mount_point,
		 is_under_root ? group->name + root_length : "");
	return !is_under_root;
}

static bool read_group_file(const struct cgroup *group, const char *file, const char *const keys[],
			    size_t *value)
{
	char path[PATH_SIZE + sizeof("/memory.limit_in_bytes")];

	snprintf(path, sizeof(path), "%s/%s", group->folder, file);
	return pin_read_sum(path, keys, value);
}

static void apply_group_limit(const struct cgroup *group, struct pin_memory *memory)
{
	size_t limit;
	size_t usage = 0;
	size_t file_cache = 0;

	if (!read_group_file(group, group->files->limit, KEYS(""), &limit) ||
	    limit >= memory->machine_total)
		return;
	read_group_file(group, group->files->usage, KEYS(""), &usage);
	read_group_file(group, "memory.stat", group->files->file_cache_keys, &file_cache);
	memory->cgroup_limit = pin_min(memory->cgroup_limit, limit);
	memory->cgroup_available =
		pin_min(memory->cgroup_available, pin_excess(limit, pin_excess(usage, file_cache)));
}

/* Nothing is cached: a process can be moved, and limits can change. */
static void apply_cgroup_limits(struct pin_memory *memory)
{
	struct cgroup group = { 0 };

	pin_read_lines("/proc/self/cgroup", find_group, &group);
	if (!group.files)
		return;
	pin_read_lines("/proc/self/mountinfo", find_mount, &group);
	if (group.mount_length == 0)
		return;
	for (;;) {
		apply_group_limit(&group, memory);
		char *slash = strrchr(group.folder, '/');

		if (!slash || slash < group.folder + group.mount_length)
			return;
		*slash = '\0';
	}
}

void pin_read_memory(struct pin_memory *memory)
{
	struct sysinfo machine;
	size_t kib;

	*memory = (struct pin_memory){ SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX };
	if (sysinfo(&machine) == 0)
		memory->machine_total = (size_t)machine.totalram * machine.mem_unit;
	if (pin_read_sum("/proc/meminfo", KEYS("MemAvailable:"), &kib))
		memory->machine_available = kib * PIN_KIB;
	apply_cgroup_limits(memory);
}

size_t pin_usable_memory(void)
{
	static _Atomic size_t usable;
	struct pin_memory memory;

	if (pin_load(&usable) == 0) {
		pin_read_memory(&memory);
		pin_store(&usable, pin_min(memory.machine_total, memory.cgroup_limit));
	}
	return pin_load(&usable);
}

/* "0-2,5" */
static bool add_node_list(char *list, void *nodes)
{
	for (char *range; (range = strsep(&list, ","));) {
		unsigned long node = strtoul(range, &range, 10);
		unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : node;

		for (; node <= last && node < PIN_MAX_NODES; node++)
			pin_nodes_add(nodes, (int)node);
	}
	return false;
}

static bool add_allowed_nodes(char *line, void *nodes)
{
	static const char key[] = "Mems_allowed_list:";

	return strncmp(line, key, strlen(key)) != 0 || add_node_list(line + strlen(key), nodes);
}

bool pin_cpuset_confines(struct pin_nodes *allowed)
{
	struct pin_nodes with_memory = { 0 };

	*allowed = with_memory;
	pin_read_lines("/sys/devices/system/node/has_memory", add_node_list, &with_memory);
	if (pin_nodes_count(&with_memory) <= 1)
		return false;
	pin_read_lines("/proc/self/status", add_allowed_nodes, allowed);
	pin_nodes_keep(allowed, &with_memory);
	return pin_nodes_count(allowed) > 0 &&
	       pin_nodes_count(allowed) < pin_nodes_count(&with_memory);
}

struct watermarks {
	long node;
	bool is_in_node;
	size_t pages;
};

/* "Node 0, zone Normal", and later "high 1234" */
static bool add_watermark(char *line, void *arg)
{
	struct watermarks *marks = arg;
	const char *word = line + strspn(line, " ");

	if (strncmp(line, "Node ", strlen("Node ")) == 0)
		marks->is_in_node = strtol(line + strlen("Node "), NULL, 10) == marks->node;
	else if (marks->is_in_node && strncmp(word, "high ", strlen("high ")) == 0)
		marks->pages += strtoull(word + strlen("high "), NULL, 10);
	return true;
}

/* The kernel keeps its watermarks free, and kills rather than give them up. */
size_t pin_node_available(int node)
{
	char path[sizeof("/sys/devices/system/node/node-2147483648/meminfo")];
	size_t kib;

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d/meminfo", node);
	if (!pin_read_sum(path, KEYS("MemFree:", "Active(file):", "Inactive(file):"), &kib))
		return SIZE_MAX;
	struct watermarks marks = { .node = node };

	pin_read_lines("/proc/zoneinfo", add_watermark, &marks);
	return pin_excess(kib * PIN_KIB, marks.pages * pin_page_size());
}

size_t pin_page_size(void)
{
	static _Atomic size_t size;

	if (pin_load(&size) == 0)
		pin_store(&size, getauxval(AT_PAGESZ));
	return pin_load(&size);
}

static size_t read_size_once(_Atomic size_t *cached, const char *path, const char *key, size_t unit)
{
	size_t value;

	if (pin_load(cached) == 0) {
		bool is_known = pin_read_sum(path, KEYS(key), &value) && pin_is_power_of_two(value);

		pin_store(cached, is_known ? value * unit : 2 * PIN_MIB);
	}
	return pin_load(cached);
}

size_t pin_huge_page_size(void)
{
	static _Atomic size_t size;

	return read_size_once(&size, "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "", 1);
}

size_t pin_hugetlb_page_size(void)
{
	static _Atomic size_t size;

	return read_size_once(&size, "/proc/meminfo", "Hugepagesize:", PIN_KIB);
}

static bool note_enabled(char *line, void *enabled)
{
	*(bool *)enabled = !strstr(line, "[never]");
	return false;
}

bool pin_huge_pages_enabled(void)
{
	bool enabled = false;

	pin_read_lines("/sys/kernel/mm/transparent_hugepage/enabled", note_enabled, &enabled);
	return enabled;
}
