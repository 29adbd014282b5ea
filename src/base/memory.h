/* memory.h - how much memory the machine and the cgroups leave this process. */
#ifndef PIN_MEMORY_H
#define PIN_MEMORY_H

#include "base/kernel.h"

/* Each is SIZE_MAX where there is no limit or it cannot be read. */
struct pin_memory {
	size_t machine_total;
	size_t machine_available;
	size_t cgroup_limit;     /* the lowest among the group and its parents */
	size_t cgroup_available; /* likewise; file cache counts as available */
};

PIN_PRIVATE void pin_read_memory(struct pin_memory *memory);

/* The lower of machine_total and cgroup_limit, as first read. */
size_t pin_usable_memory(void);

/* Whether the cpuset keeps this process off some node with memory, and if so, what it allows. */
bool pin_cpuset_confines(struct pin_nodes *allowed);

/* Free memory and file cache on one NUMA node, or SIZE_MAX. */
size_t pin_node_available(int node);

PIN_PRIVATE size_t pin_page_size(void);

/* Of transparent huge pages, and of the default hugetlb pages. */
PIN_PRIVATE size_t pin_huge_page_size(void);
PIN_PRIVATE size_t pin_hugetlb_page_size(void);

/* Whether the kernel gives transparent huge pages to those who ask. */
bool pin_huge_pages_enabled(void);

#endif
