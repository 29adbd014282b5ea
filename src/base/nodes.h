/* nodes.h - sets of NUMA nodes, and what the kernel says of their memory. */
#ifndef PIN_NODES_H
#define PIN_NODES_H

#include "base/compiler.h"

#include <sched.h>

#define PIN_MAX_NODES 1024

struct pin_nodes {
	unsigned long bits[PIN_MAX_NODES / 64];
};

static inline void pin_nodes_add(struct pin_nodes *nodes, int node)
{
	nodes->bits[node / 64] |= 1UL << node % 64;
}

static inline bool pin_nodes_has(const struct pin_nodes *nodes, int node)
{
	return node >= 0 && node < PIN_MAX_NODES && (nodes->bits[node / 64] >> node % 64 & 1);
}

static inline void pin_nodes_keep(struct pin_nodes *nodes, const struct pin_nodes *only)
{
	for (size_t i = 0; i < PIN_COUNT_OF(nodes->bits); i++)
		nodes->bits[i] &= only->bits[i];
}

/* The lowest node above `node`, or -1. */
static inline int pin_nodes_next(const struct pin_nodes *nodes, int node)
{
	while (++node < PIN_MAX_NODES)
		if (pin_nodes_has(nodes, node))
			return node;
	return -1;
}

static inline int pin_nodes_count(const struct pin_nodes *nodes)
{
	int count = 0;

	for (size_t i = 0; i < PIN_COUNT_OF(nodes->bits); i++)
		count += __builtin_popcountl(nodes->bits[i]);
	return count;
}

bool pin_is_node_0_alone(void);

/* Adds those that have CPUs.  False if the kernel does not say. */
bool pin_read_nodes_with_cpus(struct pin_nodes *nodes);

/* Whether the cpuset keeps this process off some node with memory, and if so, what it allows. */
bool pin_cpuset_confines(struct pin_nodes *allowed);

/* Takes out those that are a device's memory, unless there are no others. */
void pin_drop_device_nodes(struct pin_nodes *nodes);

/* Narrows `cpus` to those of a node, as far as the kernel tells. */
void pin_keep_cpus_of(int node, cpu_set_t *cpus);

/* Free memory and file cache on one NUMA node, or SIZE_MAX. */
size_t pin_node_available(int node);

#endif
