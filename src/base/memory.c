/* memory.c - read the memory limits from /proc and the cgroup files. */
#include "base/memory.h"

#include "base/file.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>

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
static void find_group(struct cgroup *group)
{
	pin_for_each_line(line, "/proc/self/cgroup") {
		char *rest = line.text;

		strsep(&rest, ":");
		char *controllers = strsep(&rest, ":");

		if (!rest || group->files == &version_1 ||
		    (*controllers && !lists_memory(controllers)))
			continue;
		group->files = *controllers ? &version_1 : &version_2;
		snprintf(group->name, sizeof(group->name), "%s", rest);
	}
}

/* "id parent device root mount-point ... - type source options".  True ends the search. */
static bool take_mount(char *line, struct cgroup *group)
{
	const char *type = group->files == &version_1 ? " - cgroup " : " - cgroup2 ";

	if (!strstr(line, type) ||
	    (group->files == &version_1 && !lists_memory(strrchr(line, ' ') + 1)))
		return false;
	for (int skipped = 0; skipped < 3; skipped++)
		strsep(&line, " ");
	const char *root = strsep(&line, " ");
	const char *mount_point = strsep(&line, " ");

	if (!mount_point)
		return false;
	size_t root_length = strcmp(root, "/") == 0 ? 0 : strlen(root);
	bool is_under_root = strncmp(group->name, root, root_length) == 0;

	group->mount_length = strlen(mount_point);
	snprintf(group->folder, sizeof(group->folder), "%s%s", mount_point,
		 is_under_root ? group->name + root_length : "");
	return is_under_root;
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

	if (!read_group_file(group, group->files->limit, PIN_KEYS(""), &limit) ||
	    limit >= memory->machine_total)
		return;
	read_group_file(group, group->files->usage, PIN_KEYS(""), &usage);
	read_group_file(group, "memory.stat", group->files->file_cache_keys, &file_cache);
	memory->cgroup_limit = pin_min(memory->cgroup_limit, limit);
	memory->cgroup_available =
		pin_min(memory->cgroup_available, pin_excess(limit, pin_excess(usage, file_cache)));
}

/* Nothing is cached: a process can be moved, and limits can change. */
static void apply_cgroup_limits(struct pin_memory *memory)
{
	struct cgroup group = { 0 };

	find_group(&group);
	if (!group.files)
		return;
	pin_for_each_line(line, "/proc/self/mountinfo")
		if (take_mount(line.text, &group))
			break;
	for (char *end = group.folder + strlen(group.folder);
	     group.mount_length > 0 && end && end >= group.folder + group.mount_length;
	     end = strrchr(group.folder, '/')) {
		*end = '\0';
		apply_group_limit(&group, memory);
	}
}

void pin_read_memory(struct pin_memory *memory)
{
	struct sysinfo machine;
	size_t kib;

	*memory = (struct pin_memory){ SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX };
	if (sysinfo(&machine) == 0)
		memory->machine_total = (size_t)machine.totalram * machine.mem_unit;
	if (pin_read_sum("/proc/meminfo", PIN_KEYS("MemAvailable:"), &kib))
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
