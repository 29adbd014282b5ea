/* topology.c - read the NUMA nodes from libnuma, once.
 *
 * libnuma is loaded on demand: its constructor calls malloc and reads sysfs,
 * which a program that asks for no placement should not pay for. */
#include "region/topology.h"

#include "base/file.h"
#include "base/meta.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <pthread.h>
#include <string.h>

#define ONLINE_NODES "/sys/devices/system/node/online"
#define LOOK_UP(library, name) ((__typeof__(name) *)dlsym(library, #name))

static struct {
	struct pin_error error;
	int limit;
	struct pin_nodes usable;
	unsigned char *distances; /* limit by limit; 0 where unknown */
	cpu_set_t *cpus;          /* by node */
} topology;

static bool note_single_node(char *line, void *is_single)
{
	*(bool *)is_single = strcmp(line, "0") == 0;
	return false;
}

/* A kernel without NUMA has no such file. */
static bool is_only_node_0_online(void)
{
	bool is_single = true;

	pin_read_lines(ONLINE_NODES, note_single_node, &is_single);
	return is_single;
}

struct libnuma {
	__typeof__(numa_max_node) *max_node;
	__typeof__(numa_node_size64) *node_size;
	__typeof__(numa_distance) *distance;
	__typeof__(numa_node_to_cpus) *node_to_cpus;
	__typeof__(numa_allocate_cpumask) *allocate_cpumask;
	__typeof__(numa_bitmask_isbitset) *is_set;
	__typeof__(numa_bitmask_free) *free_mask;
	struct bitmask **present;
	struct bitmask **permitted;
};

static bool open_libnuma(struct libnuma *numa)
{
	void *library = dlopen("libnuma.so.1", RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return false;
	*numa = (struct libnuma){
		LOOK_UP(library, numa_max_node),
		LOOK_UP(library, numa_node_size64),
		LOOK_UP(library, numa_distance),
		LOOK_UP(library, numa_node_to_cpus),
		LOOK_UP(library, numa_allocate_cpumask),
		LOOK_UP(library, numa_bitmask_isbitset),
		LOOK_UP(library, numa_bitmask_free),
		/* A program that links libnuma may have its own copies of these. */
		LOOK_UP(RTLD_DEFAULT, numa_nodes_ptr) ?: LOOK_UP(library, numa_nodes_ptr),
		LOOK_UP(RTLD_DEFAULT, numa_all_nodes_ptr) ?: LOOK_UP(library, numa_all_nodes_ptr),
	};
	return numa->max_node && numa->node_size && numa->distance && numa->node_to_cpus &&
	       numa->allocate_cpumask && numa->is_set && numa->free_mask && numa->present &&
	       numa->permitted;
}

static void read_node(const struct libnuma *numa, int node)
{
	struct bitmask *cpus = numa->allocate_cpumask();

	if (numa->is_set(*numa->permitted, (unsigned int)node) && numa->node_size(node, NULL) > 0)
		pin_nodes_add(&topology.usable, node);
	for (int other = 0; other < topology.limit; other++)
		topology.distances[node * topology.limit + other] =
			(unsigned char)numa->distance(node, other);
	if (numa->node_to_cpus(node, cpus) == 0)
		for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (numa->is_set(cpus, cpu))
				CPU_SET(cpu, &topology.cpus[node]);
	numa->free_mask(cpus);
}

static void read_topology(void)
{
	struct libnuma numa;

	if (is_only_node_0_online()) {
		topology.limit = 1;
		pin_nodes_add(&topology.usable, 0);
		return;
	}
	if (!open_libnuma(&numa)) {
		pin_fail(&topology.error, ENOTSUP, "placement needs libnuma: %s", dlerror() ?: "");
		return;
	}
	size_t limit = pin_min((size_t)numa.max_node() + 1, PIN_MAX_NODES);

	topology.limit = (int)limit;
	topology.distances = pin_meta_alloc(limit * limit);
	topology.cpus = pin_meta_alloc(limit * sizeof(cpu_set_t));
	if (!topology.distances || !topology.cpus) {
		pin_refuse_metadata(&topology.error);
		return;
	}
	for (int node = 0; node < topology.limit; node++)
		if (numa.is_set(*numa.present, (unsigned int)node))
			read_node(&numa, node);
}

static bool load_topology(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_topology);
	return topology.error.code == 0;
}

static bool is_thread_bound(struct pin_policy *policy)
{
	return pin_sys_get_policy(policy) == 0 && pin_policy_is_strict(policy);
}

bool pin_allowed_nodes(struct pin_nodes *allowed, struct pin_error *error)
{
	struct pin_policy own;

	if (!load_topology()) {
		*error = topology.error;
		return false;
	}
	*allowed = topology.usable;
	if (is_thread_bound(&own))
		pin_nodes_keep(allowed, &own.nodes);
	return pin_nodes_count(allowed) > 0 ||
	       pin_fail(error, ENODEV, "no NUMA node with memory is open to this thread");
}

int pin_node_limit(void)
{
	return topology.limit;
}

bool pin_has_one_node(void)
{
	return pin_nodes_count(&topology.usable) == 1;
}

static int distance(int from, int to)
{
	if (from == to)
		return 0;
	if (from < 0 || from >= topology.limit || !topology.distances)
		return UCHAR_MAX;
	return topology.distances[from * topology.limit + to] ?: UCHAR_MAX;
}

int pin_nearest_node(int node, const struct pin_nodes *allowed)
{
	int nearest = pin_nodes_next(allowed, -1);

	for (int other = nearest; other >= 0; other = pin_nodes_next(allowed, other))
		if (distance(node, other) < distance(node, nearest))
			nearest = other;
	return nearest;
}

void pin_policy_for_node(struct pin_policy *policy, int node, bool may_spill)
{
	bool is_strict = !may_spill || is_thread_bound(policy);

	*policy = (struct pin_policy){ .mode = is_strict ? MPOL_BIND : MPOL_PREFERRED };
	pin_nodes_add(&policy->nodes, node);
}

bool pin_keep_local_cpus(cpu_set_t *cpus)
{
	int node = pin_sys_current_node();

	if (!load_topology() || node < 0 || node >= topology.limit)
		return false;
	if (topology.cpus)
		CPU_AND(cpus, cpus, &topology.cpus[node]);
	return true;
}
