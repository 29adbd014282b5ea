/* nodes.c - read the nodes' memory from /proc and /sys, as libnuma would call malloc. */
#include "base/nodes.h"

#include "base/file.h"
#include "base/pagesize.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* A GPU's memory, where it is a node, has no CPU, and its driver adds it as movable.  The kernel
 * would move pages off such a node to pin them. */
void pin_drop_device_nodes(struct pin_nodes *nodes)
{
	struct pin_nodes of_host = { 0 };

	if (!pin_read_lines("/sys/devices/system/node/has_normal_memory", add_node_list, &of_host))
		return;
	pin_read_lines("/sys/devices/system/node/has_cpu", add_node_list, &of_host);
	pin_nodes_keep(&of_host, nodes);
	if (pin_nodes_count(&of_host) > 0)
		*nodes = of_host;
}

void pin_keep_cpus_of(int node, cpu_set_t *cpus)
{
	char path[sizeof("/sys/devices/system/node/node-2147483648/cpulist")];
	struct pin_nodes local = { 0 }; /* a list of CPUs reads like one of nodes */

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d/cpulist", node);
	if (pin_read_lines(path, add_node_list, &local))
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (!pin_nodes_has(&local, cpu))
				CPU_CLR(cpu, cpus);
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
	if (!pin_read_sum(path, PIN_KEYS("MemFree:", "Active(file):", "Inactive(file):"), &kib))
		return SIZE_MAX;
	struct watermarks marks = { .node = node };

	pin_read_lines("/proc/zoneinfo", add_watermark, &marks);
	return pin_excess(kib * PIN_KIB, marks.pages * pin_page_size());
}
