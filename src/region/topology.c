/* topology.c - read the NUMA nodes from libnuma, once.
 *
 * libnuma is loaded on demand: its constructor calls malloc and reads sysfs,
 * which a program that asks for no placement should not pay for. */
#include "region/topology.h"

#include "base/file.h"
#include "base/meta.h"

#include <dlfcn.h>
#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <pthread.h>
#include <string.h>

#define ONLINE_NODES "/sys/devices/system/node/online"
#define LOOK_UP(library, name) ((__typeof__(name) *)dlsym(library, #name))

static struct {
	atomic_bool is_read;
	int limit;
	struct pin_nodes usable;
	unsigned char *distances; /* limit by limit; 0 where unknown */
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
	__typeof__(numa_bitmask_isbitset) *is_set;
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
		LOOK_UP(library, numa_bitmask_isbitset),
		/* A program that links libnuma may have its own copies of these. */
		LOOK_UP(RTLD_DEFAULT, numa_nodes_ptr) ?: LOOK_UP(library, numa_nodes_ptr),
		LOOK_UP(RTLD_DEFAULT, numa_all_nodes_ptr) ?: LOOK_UP(library, numa_all_nodes_ptr),
	};
	return numa->max_node && numa->node_size && numa->distance && numa->is_set &&
	       numa->present && numa->permitted;
}

static void read_node(const struct libnuma *numa, int node)
{
	if (numa->is_set(*numa->permitted, (unsigned int)node) && numa->node_size(node, NULL) > 0)
		pin_nodes_add(&topology.usable, node);
	for (int other = 0; other < topology.limit; other++)
		topology.distances[node * topology.limit + other] =
			(unsigned char)numa->distance(node, other);
}

static PIN_TLS const struct libnuma *opened; /* for read_topology(), which takes no argument */

static void read_topology(void)
{
	size_t limit = opened ? pin_min((size_t)opened->max_node() + 1, PIN_MAX_NODES) : 1;

	topology.limit = (int)limit;
	if (!opened) {
		pin_nodes_add(&topology.usable, 0);
	} else if ((topology.distances = pin_meta_alloc(limit * limit))) {
		for (int node = 0; node < topology.limit; node++)
			if (opened->is_set(*opened->present, (unsigned int)node))
				read_node(opened, node);
	}
	/* Release, paired with the acquire in load_topology(): publishes the rest. */
	atomic_store_explicit(&topology.is_read, true, memory_order_release);
}

/* The loader's lock ranks above the once, as a constructor may be the next to ask. */
static bool load_topology(struct pin_error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct libnuma numa;

	if (!atomic_load_explicit(&topology.is_read, memory_order_acquire)) {
		bool is_needed = !is_only_node_0_online();

		if (is_needed && !open_libnuma(&numa))
			return pin_fail(error, ENOTSUP, "placement needs libnuma: %s",
					dlerror() ?: "");
		opened = is_needed ? &numa : NULL;
		pthread_once(&once, read_topology);
		opened = NULL;
	}
	return topology.limit == 1 || topology.distances || pin_refuse_metadata(error);
}

static bool is_thread_bound(struct pin_policy *policy)
{
	return pin_sys_get_policy(policy) == 0 && pin_policy_is_strict(policy);
}

bool pin_allowed_nodes(struct pin_nodes *allowed, struct pin_error *error)
{
	struct pin_policy own;

	if (!load_topology(error))
		return false;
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
