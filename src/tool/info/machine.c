/* machine.c - what the kernel says of limits, huge pages and NUMA nodes. */
#include "tool/info/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NODE_FOLDER "/sys/devices/system/node/node%d"

/* A copy of the rest of the first line that contains `key`; NULL if there is no such text. */
static char *read_after(const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	const char *found = NULL;
	char *line = NULL;
	size_t room = 0;

	if (!file)
		return NULL;
	while (!found && getline(&line, &room, file) > 0)
		found = strstr(line, key);
	fclose(file);

	size_t length = found ? strcspn(found + strlen(key), "]\n") : 0;
	char *rest = length > 0 ? strndup(found + strlen(key), length) : NULL;

	free(line);
	return rest;
}

static size_t read_number(const char *path, const char *key)
{
	char *text = read_after(path, key);
	size_t number = text ? strtoull(text, NULL, 10) : 0;

	free(text);
	return number;
}

static bool has_vmlck(void)
{
	char *text = read_after("/proc/self/status", "VmLck:");
	bool is_found = text;

	free(text);
	return is_found;
}

size_t read_locked_bytes(void)
{
	static const char key[] = "Locked:";
	FILE *smaps = has_vmlck() ? NULL : fopen("/proc/self/smaps", "re");
	char line[256];
	size_t kib = 0;

	if (!smaps)
		return read_number("/proc/self/status", "VmLck:") * PIN_KIB;
	while (fgets(line, sizeof(line), smaps))
		if (strncmp(line, key, strlen(key)) == 0)
			kib += strtoull(line + strlen(key), NULL, 10);
	fclose(smaps);
	return kib * PIN_KIB;
}

/* Tried rather than inferred: in a user namespace, root has the capability to no effect. */
static bool can_lock_past_limit(const struct rlimit *limit)
{
	struct rlimit nothing = { .rlim_cur = 0, .rlim_max = limit->rlim_max };
	char byte = 0;

	if (setrlimit(RLIMIT_MEMLOCK, &nothing) != 0)
		return false;

	/* Sanitizers replace libc's mlock with a no-op. */
	bool is_locked = syscall(SYS_mlock, &byte, 1UL) == 0;

	if (is_locked)
		syscall(SYS_munlock, &byte, 1UL);
	setrlimit(RLIMIT_MEMLOCK, limit);
	return is_locked;
}

static void read_memlock(struct machine *machine)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	_Static_assert(RLIM_INFINITY == SIZE_MAX, "no limit reads the same in both");
	getrlimit(RLIMIT_MEMLOCK, &limit);
	machine->memlock = limit.rlim_cur;
	machine->memlock_hard = limit.rlim_max;
	machine->memlock_is_lifted = limit.rlim_cur != RLIM_INFINITY && can_lock_past_limit(&limit);
	machine->mlock_is_nominal = read_number("/proc/self/status", "VmSize:") && !has_vmlck();
}

static void read_huge_pages(struct machine *machine)
{
	const char *mode = read_after("/sys/kernel/mm/transparent_hugepage/enabled", "[");
	size_t page = pin_hugetlb_page_size();

	machine->transparent_huge_pages = mode ? mode : "unavailable";
	machine->hugetlb_total = read_number("/proc/meminfo", "HugePages_Total:") * page;
	machine->hugetlb_free = read_number("/proc/meminfo", "HugePages_Free:") * page;
}

static bool read_node(int number, struct numa_node *node)
{
	char path[64];

	snprintf(path, sizeof(path), NODE_FOLDER "/meminfo", number);
	if (access(path, R_OK) != 0)
		return false;
	node->number = number;
	node->memory = read_number(path, "MemTotal:") * PIN_KIB;
	node->free = read_number(path, "MemFree:") * PIN_KIB;
	snprintf(path, sizeof(path), NODE_FOLDER "/cpulist", number);
	node->cpus = read_after(path, "");
	return true;
}

static void read_memory(struct machine *machine)
{
	struct pin_memory memory;

	pin_read_memory(&memory);
	struct pin_limit groups = pin_cgroup_limit(&memory);

	machine->memory =
		(struct memory_limits){ memory.limits[0].bytes, memory.limits[0].available,
					groups.bytes, groups.available };
}

void read_machine(struct machine *machine)
{
	read_memlock(machine);
	read_memory(machine);
	read_huge_pages(machine);
	machine->node_count = 0;
	for (int number = 0; number < PIN_MAX_NODES; number++)
		machine->node_count += read_node(number, &machine->nodes[machine->node_count]);
}
