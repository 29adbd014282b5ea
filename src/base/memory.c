/* memory.c - read the memory limits from /proc and the cgroup files. */
#include "base/memory.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#define WHOLE_FILE PIN_KEYS("")

static const struct version {
	struct setting {
		const char *file;
		const char *key;
		const char *name;
	} settings[2];
	const char *usage;
	const char *const cache_keys[4];
} versions[] = {
	[1] = { { { "memory.limit_in_bytes", "", "memory.limit_in_bytes" },
		  { "memory.stat", "hierarchical_memory_limit ",
		    "parent's memory.limit_in_bytes" } },
		"memory.usage_in_bytes",
		{ "total_active_file ", "total_inactive_file " } },
	/* Past memory.high nothing is killed, but whoever has only pinned pages all but stops. */
	[2] = { { { "memory.max", "", "memory.max" }, { "memory.high", "", "memory.high" } },
		"memory.current",
		{ "active_file ", "inactive_file ", "slab_reclaimable " } },
};

static size_t read_group_file(const struct pin_cgroup *group, size_t length, const char *file,
			      const char *const keys[], size_t otherwise)
{
	char path[PIN_CGROUP_PATH + sizeof("/memory.limit_in_bytes")];

	snprintf(path, sizeof(path), "%.*s/%s", (int)length, group->folder, file);
	pin_read_sum(path, keys, &otherwise);
	return otherwise;
}

static void add_group(struct pin_memory *memory, size_t length)
{
	const struct pin_cgroup *group = &memory->group;
	const struct version *version = &versions[group->version];
	struct pin_limit limit = { .bytes = memory->limits[0].bytes, .folder_length = length };

	for (const struct setting *setting = version->settings; setting < version->settings + 2;
	     setting++) {
		/* What a group inherits matters only where its parent is out of sight. */
		size_t bytes = *setting->key && length > group->mount_length
				       ? SIZE_MAX
				       : read_group_file(group, length, setting->file,
							 PIN_KEYS(setting->key), SIZE_MAX);

		if (bytes < limit.bytes) {
			limit.bytes = bytes;
			limit.name = setting->name;
		}
	}
	if (!limit.name)
		return;
	size_t usage = read_group_file(group, length, version->usage, WHOLE_FILE, 0);
	size_t caches = read_group_file(group, length, "memory.stat", version->cache_keys, 0);

	limit.available = pin_excess(limit.bytes, pin_excess(usage, caches));
	if (memory->limit_count < PIN_MOST_LIMITS)
		memory->limits[memory->limit_count++] = limit;
	else if (limit.available < memory->limits[PIN_MOST_LIMITS - 1].available)
		memory->limits[PIN_MOST_LIMITS - 1] = limit;
}

/* MemAvailable leaves out ZFS's cache, which shrinks to its minimum on demand.  A line is
 * "name type value". */
static size_t shrinkable_by_zfs(void)
{
	size_t size = 0;
	size_t least = SIZE_MAX;

	pin_for_each_line(line, "/proc/spl/kstat/zfs/arcstats") {
		if (strncmp(line.text, "size ", strlen("size ")) == 0)
			size = strtoull(strrchr(line.text, ' '), NULL, 10);
		else if (strncmp(line.text, "c_min ", strlen("c_min ")) == 0)
			least = strtoull(strrchr(line.text, ' '), NULL, 10);
	}
	return pin_excess(size, least);
}

void pin_read_memory(struct pin_memory *memory)
{
	struct pin_limit *machine = &memory->limits[0];
	struct pin_cgroup *group = &memory->group;
	struct sysinfo system;
	size_t kib;

	*memory = (struct pin_memory){ .limit_count = 1,
				       .limits = { { SIZE_MAX, SIZE_MAX, NULL, 0 } } };
	if (sysinfo(&system) == 0)
		machine->bytes = (size_t)system.totalram * system.mem_unit;
	if (pin_read_sum("/proc/meminfo", PIN_KEYS("MemAvailable:"), &kib))
		machine->available = kib * PIN_KIB + shrinkable_by_zfs();
	pin_find_cgroup(group);
	for (size_t length = strlen(group->folder);
	     group->version && length >= pin_max(group->mount_length, 1); length--)
		if (group->folder[length] == '/' || group->folder[length] == '\0')
			add_group(memory, length);
}

struct pin_limit pin_cgroup_limit(const struct pin_memory *memory)
{
	struct pin_limit lowest = { SIZE_MAX, SIZE_MAX, NULL, 0 };

	for (int index = 1; index < memory->limit_count; index++) {
		lowest.bytes = pin_min(lowest.bytes, memory->limits[index].bytes);
		lowest.available = pin_min(lowest.available, memory->limits[index].available);
	}
	return lowest;
}

/* Below 64, where the kernel would have to enlarge the table. */
enum { OUT_OF_THE_WAY = 52 };

int pin_open_limit(const struct pin_memory *memory, int index)
{
	char path[PIN_CGROUP_PATH] = "/proc/meminfo";

	if (index > 0)
		snprintf(path, sizeof(path), "%.*s", (int)memory->limits[index].folder_length,
			 memory->group.folder);
	int fd = pin_open(path, O_RDONLY);
	/* It stays open while pages come in, and other threads may count on the lowest numbers. */
	int higher =
		fd < 0 || fd >= OUT_OF_THE_WAY ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);

	if (higher >= 0)
		pin_close(fd);
	return higher >= 0 ? higher : fd;
}

static void read_usable(void *usable)
{
	struct pin_memory memory;

	pin_read_memory(&memory);
	pin_store((_Atomic size_t *)usable,
		  pin_min(memory.limits[0].bytes, pin_cgroup_limit(&memory).bytes));
}

size_t pin_usable_memory(void)
{
	static _Atomic size_t usable;

	if (pin_load(&usable) == 0)
		pin_with_descriptors(read_usable, &usable);
	return pin_load(&usable) ?: SIZE_MAX;
}
