/* machine.h - what the kernel says of limits, huge pages and NUMA nodes. */
#ifndef PIN_TOOL_MACHINE_H
#define PIN_TOOL_MACHINE_H

#include "api/frontend.h"

struct numa_node {
	int number;
	const char *cpus; /* such as "0-15,32-47" or "0,2,4,6"; NULL if it has none */
	size_t memory;
	size_t free;
};

/* A limit is SIZE_MAX where there is none. */
/* Each is SIZE_MAX where there is no limit or it cannot be read. */
struct memory_limits {
	size_t machine_total;
	size_t machine_available;
	size_t cgroup_limit; /* the lowest among the group and its parents */
	size_t cgroup_available;
};

struct machine {
	size_t memlock;
	size_t memlock_hard;
	bool memlock_is_lifted; /* by CAP_IPC_LOCK */
	bool mlock_is_nominal;  /* gVisor, known by its lack of VmLck, locks nothing on its host */
	struct memory_limits memory;
	const char *transparent_huge_pages; /* the kernel's mode, or "unavailable" */
	size_t hugetlb_total;
	size_t hugetlb_free;
	int node_count;
	struct numa_node nodes[PIN_MAX_NODES];
};

/* Call it before any other thread exists: it lowers the memlock limit for a moment. */
void read_machine(struct machine *machine);

/* VmLck, or else the sum from smaps. */
size_t read_locked_bytes(void);

#endif
