/* cgroup.h - find the folder of this process's memory cgroup. */
#ifndef PIN_CGROUP_H
#define PIN_CGROUP_H

#include "base/compiler.h"

#define PIN_CGROUP_PATH 512

struct pin_cgroup {
	int version;         /* 0 if there is no folder */
	size_t mount_length; /* of the part of `folder` that is the mount point */
	char folder[PIN_CGROUP_PATH];
};

/* Nothing is cached: a process can be moved. */
void pin_find_cgroup(struct pin_cgroup *group);

#endif
