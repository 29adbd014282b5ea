/* memory.h - how much memory the machine and the cgroups leave this process. */
#ifndef PIN_MEMORY_H
#define PIN_MEMORY_H

#include "base/compiler.h"

/* Each is SIZE_MAX where there is no limit or it cannot be read. */
struct pin_memory {
	size_t machine_total;
	size_t machine_available;
	size_t cgroup_limit;     /* the lowest among the group and its parents */
	size_t cgroup_available; /* likewise; file cache counts as available */
};

void pin_read_memory(struct pin_memory *memory);

/* The lower of machine_total and cgroup_limit, as first read. */
size_t pin_usable_memory(void);

#endif
