/* spaces.c - tell the kinds of memory apart by what the kernel has from the firmware.
 *
 * Either kind is a node with memory and no CPU.  It has high bandwidth if it reads faster than the
 * memory of every node with CPUs.  It has large capacity if it reads slower than the fastest of
 * those, or has more memory than any. */
#include "omp/spaces.h"

#include "base/file.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

struct memory {
	size_t bandwidth; /* 0 if the kernel does not say */
	size_t size;
};

struct policy {
	int mode;
	struct pin_nodes nodes;
};

static size_t read_figure(int node, const char *file, const char *key)
{
	char path[128];
	size_t figure = 0;

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d/%s", node, file);
	pin_read_sum(path, PIN_KEYS(key), &figure);
	return figure;
}

/* The class access1 is for CPUs alone, and came with Linux 5.10. */
static struct memory describe(int node)
{
	char total[sizeof("Node -2147483648 MemTotal:")];

	snprintf(total, sizeof(total), "Node %d MemTotal:", node);
	return (struct memory){ read_figure(node, "access1/initiators/read_bandwidth", "")
					?: read_figure(node, "access0/initiators/read_bandwidth",
						       ""),
				read_figure(node, "meminfo", total) };
}

static bool belongs_to(omp_space_t space, struct memory memory, struct memory ordinary)
{
	bool is_compared = memory.bandwidth > 0 && ordinary.bandwidth > 0;

	if (is_compared && memory.bandwidth > ordinary.bandwidth)
		return space == OMP_HIGH_BW_MEM_SPACE;
	return space == OMP_LARGE_CAP_MEM_SPACE &&
	       ((is_compared && memory.bandwidth < ordinary.bandwidth) ||
		memory.size > ordinary.size);
}

static bool get_policy(struct policy *policy, unsigned long flags)
{
	return syscall(SYS_get_mempolicy, &policy->mode, policy->nodes.bits, PIN_MAX_NODES + 1UL,
		       NULL, flags) == 0;
}

static bool set_policy(const struct policy *policy)
{
	return syscall(SYS_set_mempolicy, policy->mode, policy->nodes.bits, PIN_MAX_NODES + 1UL) ==
	       0;
}

bool pin_omp_find_nodes(omp_space_t space, struct pin_nodes *nodes)
{
	struct policy allowed;
	struct policy own;
	struct pin_nodes with_cpus = { 0 };
	struct memory ordinary = { 0 };

	*nodes = with_cpus;
	if ((space != OMP_HIGH_BW_MEM_SPACE && space != OMP_LARGE_CAP_MEM_SPACE) ||
	    !get_policy(&allowed, MPOL_F_MEMS_ALLOWED) || !get_policy(&own, 0) ||
	    !pin_read_nodes_with_cpus(&with_cpus))
		return false;
	pin_drop_device_nodes(&allowed.nodes);
	if ((own.mode & ~MPOL_MODE_FLAGS) == MPOL_BIND)
		pin_nodes_keep(&allowed.nodes, &own.nodes);
	for (int node = -1; (node = pin_nodes_next(&with_cpus, node)) >= 0;) {
		struct memory memory = describe(node);

		ordinary.bandwidth = pin_max(ordinary.bandwidth, memory.bandwidth);
		ordinary.size = pin_max(ordinary.size, memory.size);
	}
	for (int node = -1; (node = pin_nodes_next(&allowed.nodes, node)) >= 0;)
		if (!pin_nodes_has(&with_cpus, node) && belongs_to(space, describe(node), ordinary))
			pin_nodes_add(nodes, node);
	return pin_nodes_count(nodes) > 0;
}

/* An allocator keeps to the nodes that its maker was bound to. */
pin_allocator_t *pin_omp_init_on_nodes(const struct pin_nodes *nodes, int ntraits,
				       const pin_trait_t traits[])
{
	struct policy before;
	bool is_bound = get_policy(&before, 0) && set_policy(&(struct policy){ MPOL_BIND, *nodes });
	pin_allocator_t *allocator = pin_init_allocator(ntraits, traits);

	if (is_bound)
		set_policy(&before);
	return allocator;
}
