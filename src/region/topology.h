/* topology.h - the NUMA nodes, from libnuma.  Everything here may call malloc. */
#ifndef PIN_TOPOLOGY_H
#define PIN_TOPOLOGY_H

#include "base/error.h"
#include "base/kernel.h"

/* The nodes with memory that the cpuset and this thread's own binding allow. */
bool pin_allowed_nodes(struct pin_nodes *allowed, struct pin_error *error);

/* These need a pin_allowed_nodes() that has succeeded. */
int pin_node_limit(void);    /* one more than the highest node */
bool pin_has_one_node(void); /* with memory for this process, so that no page can be misplaced */
int pin_nearest_node(int node, const struct pin_nodes *allowed);

/* A policy for one node, which may spill over unless the thread's binding forbids it. */
void pin_policy_for_node(struct pin_policy *policy, int node, bool may_spill);

#endif
