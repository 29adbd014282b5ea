/* nodes.c - read the nodes' memory from /proc and /sys, as libnuma would call malloc. */
#include "base/nodes.h"

#include "base/file.h"
#include "base/pagesize.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NODES "/sys/devices/system/node/"

/* Adds a list such as "0-2,5", from the line that begins with `key`.  False if there is none. */
static bool read_list(const char *path, const char *key, struct pin_nodes *nodes)
{
	pin_for_each_line(line, path) {
		if (strncmp(line.text, key, strlen(key)) != 0)
			continue;
		for (char *list = line.text + strlen(key), *range; (range = strsep(&list, ","));) {
			unsigned long node = strtoul(range, &range, 10);
			unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : node;

			for (; node <= last && node < PIN_MAX_NODES; node++)
				pin_nodes_add(nodes, (int)node);
		}
		return true;
	}
	return false;
}

/* A kernel without NUMA has no such file. */
bool pin_is_node_0_alone(void)
{
	pin_for_each_line(line, NODES "online")
		return strcmp(line.text, "0") == 0;
	return true;
}

bool pin_read_nodes_with_cpus(struct pin_nodes *nodes)
{
	return read_list(NODES "has_cpu", "", nodes);
}

bool pin_cpuset_confines(struct pin_nodes *allowed)
{
	struct pin_nodes with_memory = { 0 };

	*allowed = with_memory;
	read_list(NODES "has_memory", "", &with_memory);
	if (pin_nodes_count(&with_memory) <= 1)
		return false;
	read_list("/proc/self/status", "Mems_allowed_list:", allowed);
	pin_nodes_keep(allowed, &with_memory);
	return pin_nodes_count(allowed) > 0 &&
	       pin_nodes_count(allowed) < pin_nodes_count(&with_memory);
}

/* A GPU's memory, where it is a node, has no CPU, and its driver adds it as movable.  The kernel
 * would move pages off such a node to pin them. */
void pin_drop_device_nodes(struct pin_nodes *nodes)
{
	struct pin_nodes of_host = { 0 };

	if (!read_list(NODES "has_normal_memory", "", &of_host))
		return;
	pin_read_nodes_with_cpus(&of_host);
	pin_nodes_keep(&of_host, nodes);
	if (pin_nodes_count(&of_host) > 0)
		*nodes = of_host;
}

void pin_keep_cpus_of(int node, cpu_set_t *cpus)
{
	char path[sizeof(NODES "node-2147483648/cpulist")];
	struct pin_nodes local = { 0 }; /* a list of CPUs reads like one of nodes */

	snprintf(path, sizeof(path), NODES "node%d/cpulist", node);
	if (read_list(path, "", &local))
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (!pin_nodes_has(&local, cpu))
				CPU_CLR(cpu, cpus);
}

/* "Node 0, zone Normal", and later "high 1234" */
static size_t watermark_pages(int node)
{
	bool is_in_node = false;
	size_t pages = 0;

	pin_for_each_line(line, "/proc/zoneinfo") {
		const char *word = line.text + strspn(line.text, " ");

		if (strncmp(line.text, "Node ", strlen("Node ")) == 0)
			is_in_node = strtol(line.text + strlen("Node "), NULL, 10) == node;
		else if (is_in_node && strncmp(word, "high ", strlen("high ")) == 0)
			pages += strtoull(word + strlen("high "), NULL, 10);
	}
	return pages;
}

/* The kernel keeps its watermarks free, and kills rather than give them up. */
size_t pin_node_available(int node)
{
	char path[sizeof(NODES "node-2147483648/meminfo")];
	size_t kib;

	snprintf(path, sizeof(path), NODES "node%d/meminfo", node);
	if (!pin_read_sum(path,
			  PIN_KEYS("MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"),
			  &kib))
		return SIZE_MAX;
	return pin_excess(kib * PIN_KIB, watermark_pages(node) * pin_page_size());
}
