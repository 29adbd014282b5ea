/* memory.h - how much memory the machine and the cgroups leave this process. */
#ifndef PIN_MEMORY_H
#define PIN_MEMORY_H

#include "base/cgroup.h"

#define PIN_MOST_LIMITS 5

/* A figure is SIZE_MAX where there is no limit or it cannot be read. */
struct pin_limit {
	size_t bytes;
	size_t available;     /* caches that the kernel can shrink count as available */
	const char *name;     /* of a group's setting */
	size_t folder_length; /* how much of `group.folder` names that group */
};

struct pin_memory {
	struct pin_cgroup group;
	int limit_count;
	struct pin_limit
		limits[PIN_MOST_LIMITS]; /* the machine's, then the groups' from the inside */
};

void pin_read_memory(struct pin_memory *memory);

/* The lowest figures among the groups. */
struct pin_limit pin_cgroup_limit(const struct pin_memory *memory);

/* A file that all who are under that limit have in common, or -1. */
int pin_open_limit(const struct pin_memory *memory, int index);

/* The lowest limit, as first read. */
size_t pin_usable_memory(void);

#endif
