/* topology.c - read the NUMA nodes from libnuma, once.
 *
 * libnuma is loaded on demand: its constructor calls malloc and reads sysfs,
 * which a program that asks for no placement should not pay for. */
#include "region/topology.h"

#include "base/meta.h"
#include "base/settings.h"
#include "base/time.h"
#include "target/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/mempolicy.h>
#ifdef HAVE_NUMA_H
#include <numa.h>
#endif

#define LOOK_UP(library, name) ((__typeof__(name) *)dlsym(library, #name))

struct topology {
	int limit;
	struct pin_nodes usable;
	unsigned char distances[]; /* limit by limit; 0 where unknown */
};

static const struct topology one_node = { .limit = 1, .usable = { { 1 } } };
static _Atomic(const struct topology *) topology;

#ifdef HAVE_NUMA_H
static size_t record_size(int limit)
{
	return sizeof(struct topology) + (size_t)(limit * limit);
}

/* Threads that race each read it: a constructor may be one, so none may wait for another. */
static bool read_topology(void *library, struct pin_error *error)
{
	__typeof__(numa_max_node) *max_node = LOOK_UP(library, numa_max_node);
	__typeof__(numa_node_size64) *node_size = LOOK_UP(library, numa_node_size64);
	__typeof__(numa_distance) *distance = LOOK_UP(library, numa_distance);
	__typeof__(numa_bitmask_isbitset) *is_set = LOOK_UP(library, numa_bitmask_isbitset);
	/* A program that links libnuma may have its own copies of these. */
	struct bitmask **present =
		LOOK_UP(RTLD_DEFAULT, numa_nodes_ptr) ?: LOOK_UP(library, numa_nodes_ptr);
	struct bitmask **permitted =
		LOOK_UP(RTLD_DEFAULT, numa_all_nodes_ptr) ?: LOOK_UP(library, numa_all_nodes_ptr);

	if (!max_node || !node_size || !distance || !is_set || !present || !permitted)
		return pin_fail(error, ENOTSUP, "placement needs libnuma: %s", dlerror() ?: "");
	int limit = (int)pin_min((size_t)max_node() + 1, PIN_MAX_NODES);
	struct topology *fresh = pin_meta_alloc(record_size(limit));
	const struct topology *none = NULL;

	if (!fresh)
		return pin_refuse_metadata(error);
	fresh->limit = limit;
	for (int node = 0; node < limit; node++) {
		if (!is_set(*present, (unsigned int)node))
			continue;
		if (is_set(*permitted, (unsigned int)node) && node_size(node, NULL) > 0)
			pin_nodes_add(&fresh->usable, node);
		for (int other = 0; other < limit; other++)
			fresh->distances[node * limit + other] =
				(unsigned char)distance(node, other);
	}
	if (!atomic_compare_exchange_strong(&topology, &none, fresh))
		pin_meta_free(fresh, record_size(limit));
	return true;
}

/* Whoever shuts out the environment and the plugins wants no library loaded. */
static bool ask_libnuma(struct pin_error *error)
{
	bool may_load = pin_settings()->environment || !pin_settings()->has_no_plugins;

	if (!pin_await_loader(PIN_WAIT_FOR_START))
		return pin_fail(
			error, ENOTSUP,
			"placement needs libnuma, which cannot be loaded while another "
			"thread runs a library's constructor; call pin_init_allocator there");
	void *library =
		dlopen("libnuma.so.1", RTLD_NOW | RTLD_LOCAL | (may_load ? 0 : RTLD_NOLOAD));

	if (library)
		return read_topology(library, error);
	return pin_fail(
		error, ENOTSUP, "placement needs libnuma: %s",
		may_load ? dlerror() ?: ""
			 : "with environment=off and plugins=none, the program must load it");
}
#else
static bool ask_libnuma(struct pin_error *error)
{
	return pin_fail(error, ENOTSUP,
			"placement needs libnuma, and pinalloc was built without numa.h");
}
#endif

static bool load_topology(struct pin_error *error)
{
	if (!topology && pin_is_node_0_alone())
		topology = &one_node;
	return topology || ask_libnuma(error);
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
	*allowed = topology->usable;
	if (is_thread_bound(&own))
		pin_nodes_keep(allowed, &own.nodes);
	return pin_nodes_count(allowed) > 0 ||
	       pin_fail(error, ENODEV, "no NUMA node with memory is open to this thread");
}

int pin_node_limit(void)
{
	return topology->limit;
}

bool pin_has_one_node(void)
{
	return topology && pin_nodes_count(&topology->usable) == 1;
}

static int distance(int from, int to)
{
	if (from == to)
		return 0;
	if (from < 0 || from >= topology->limit)
		return UCHAR_MAX;
	return topology->distances[from * topology->limit + to] ?: UCHAR_MAX;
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
