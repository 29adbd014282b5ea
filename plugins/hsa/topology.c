/* topology.c - find the GPUs, their NUMA nodes, and the host pool of each node. */
#include "rocr.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* From headers newer than the oldest that we build with. */
enum { AGENT_INFO_NEAREST_CPU = 0xA113, POOL_FLAG_EXTENDED_SCOPE = 8 };

enum { AGENT_NAME_SIZE = 64 };

/* The runtime turns its topology index into a Linux node number by this factor. */
#ifdef __powerpc64__
enum { NODE_STRIDE = 8 };
#else
enum { NODE_STRIDE = 1 };
#endif

/* A callback that fails stores the error and stops the walk. */
struct walk {
	struct rocr *rocr;
	int error;
	struct rocr_agents cpus;
	hsa_amd_memory_pool_t pool;
	bool has_pool;
};

static hsa_status_t ask_agent(const struct rocr *rocr, hsa_agent_t agent, int attribute,
			      void *value)
{
	return ROCR_CALL(rocr, hsa_agent_get_info, (agent, (hsa_agent_info_t)attribute, value),
			 "%#" PRIx64 ", %#x", agent.handle, attribute);
}

static int agent_info(const struct rocr *rocr, hsa_agent_t agent, int attribute, void *value)
{
	return rocr_check(rocr, "hsa_agent_get_info", ask_agent(rocr, agent, attribute, value));
}

static int pool_info(const struct rocr *rocr, hsa_amd_memory_pool_t pool,
		     hsa_amd_memory_pool_info_t attribute, void *value)
{
	return ROCR_TRY(rocr, hsa_amd_memory_pool_get_info, (pool, attribute, value),
			"%#" PRIx64 ", %d", pool.handle, attribute);
}

static int out_of_memory(const struct rocr *rocr)
{
	return rocr->host->fail(ENOMEM, "no memory for the list of HSA agents");
}

static int finish_walk(const struct walk *walk, const char *function, hsa_status_t status)
{
	return status == HSA_STATUS_INFO_BREAK ? walk->error
					       : rocr_check(walk->rocr, function, status);
}

static int append_agent(const struct rocr *rocr, struct rocr_agents *list, hsa_agent_t agent)
{
	hsa_agent_t *items = reallocarray(list->items, (size_t)list->count + 1, sizeof(*items));

	if (!items)
		return out_of_memory(rocr);
	items[list->count++] = agent;
	list->items = items;
	return 0;
}

/* Other kinds of agent are left out, because the memory calls reject them. */
static hsa_status_t visit_agent(hsa_agent_t agent, void *data)
{
	struct walk *walk = data;
	hsa_device_type_t kind;

	walk->error = agent_info(walk->rocr, agent, HSA_AGENT_INFO_DEVICE, &kind);
	if (!walk->error && kind == HSA_DEVICE_TYPE_GPU)
		walk->error = append_agent(walk->rocr, &walk->rocr->gpus, agent);
	else if (!walk->error && kind == HSA_DEVICE_TYPE_CPU)
		walk->error = append_agent(walk->rocr, &walk->cpus, agent);
	return walk->error ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

/* The kernarg pool carries the fine flag too, but GPUs map it uncached. */
static bool is_plain_fine_grained(uint32_t flags)
{
	return (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED) &&
	       !(flags & (HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT | POOL_FLAG_EXTENDED_SCOPE));
}

/* The three pool tests give 0 if the pool will do, ENOENT if not, or the driver's error. */
static int test_pool_kind(const struct rocr *rocr, hsa_amd_memory_pool_t pool)
{
	hsa_amd_segment_t segment;
	uint32_t flags;
	int error = pool_info(rocr, pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment);

	if (error || segment != HSA_AMD_SEGMENT_GLOBAL)
		return error ?: ENOENT;
	error = pool_info(rocr, pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
	return error ?: is_plain_fine_grained(flags) ? 0 : ENOENT;
}

/* A node without memory still has pools. */
static int test_pool_room(const struct rocr *rocr, hsa_amd_memory_pool_t pool)
{
	bool is_allowed;
	size_t size;
	int error =
		pool_info(rocr, pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED, &is_allowed);

	if (error || !is_allowed)
		return error ?: ENOENT;
	error = pool_info(rocr, pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, &size);
	return error ?: size > 0 ? 0 : ENOENT;
}

static int test_pool_access(const struct rocr *rocr, hsa_amd_memory_pool_t pool)
{
	for (int i = 0; i < rocr->gpus.count; i++) {
		hsa_agent_t gpu = rocr->gpus.items[i];
		hsa_amd_memory_pool_access_t access;
		int error = ROCR_TRY(rocr, hsa_amd_agent_memory_pool_get_info,
				     (gpu, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access),
				     "%#" PRIx64 ", %#" PRIx64 ", ACCESS", gpu.handle, pool.handle);

		if (error || access == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
			return error ?: ENOENT;
	}
	return 0;
}

static hsa_status_t visit_pool(hsa_amd_memory_pool_t pool, void *data)
{
	struct walk *walk = data;
	int verdict = test_pool_kind(walk->rocr, pool);

	if (!verdict)
		verdict = test_pool_room(walk->rocr, pool);
	if (!verdict)
		verdict = test_pool_access(walk->rocr, pool);
	if (verdict == ENOENT)
		return HSA_STATUS_SUCCESS;
	walk->error = verdict;
	walk->pool = pool;
	walk->has_pool = true;
	return HSA_STATUS_INFO_BREAK;
}

static int add_pool_of(struct rocr *rocr, hsa_agent_t cpu)
{
	struct walk walk = { .rocr = rocr };
	uint32_t index;
	int error = finish_walk(&walk, "hsa_amd_agent_iterate_memory_pools",
				ROCR_CALL(rocr, hsa_amd_agent_iterate_memory_pools,
					  (cpu, visit_pool, &walk), "%#" PRIx64, cpu.handle));

	if (error || !walk.has_pool)
		return error;
	error = agent_info(rocr, cpu, HSA_AGENT_INFO_NODE, &index);
	if (!error)
		rocr->pools[rocr->pool_count++] =
			(struct rocr_pool){ walk.pool, (int)index * NODE_STRIDE };
	return error;
}

static int find_pools(struct rocr *rocr, const struct rocr_agents *cpus)
{
	rocr->pools = calloc((size_t)cpus->count + 1, sizeof(*rocr->pools));
	if (!rocr->pools)
		return out_of_memory(rocr);
	for (int i = 0; i < cpus->count; i++) {
		int error = add_pool_of(rocr, cpus->items[i]);

		if (error)
			return error;
	}
	if (rocr->pool_count == 0)
		return rocr->host->fail(ENOTSUP, "no fine-grained host pool is open to every GPU");
	return 0;
}

static int node_from_sysfs(const struct rocr *rocr, hsa_agent_t gpu)
{
	uint32_t domain;
	uint32_t location;
	char address[32];

	if (ask_agent(rocr, gpu, HSA_AMD_AGENT_INFO_DOMAIN, &domain) ||
	    ask_agent(rocr, gpu, HSA_AMD_AGENT_INFO_BDFID, &location))
		return -1;
	snprintf(address, sizeof(address), "%x:%x:%x.%x", domain, (location >> 8) & 0xff,
		 (location >> 3) & 0x1f, location & 0x7);
	return plugin_pci_node(address);
}

/* Runtimes before ROCm 6 reject the question. */
static int node_from_runtime(const struct rocr *rocr, hsa_agent_t gpu)
{
	hsa_agent_t cpu = { 0 };
	uint32_t index;

	if (ask_agent(rocr, gpu, AGENT_INFO_NEAREST_CPU, &cpu) || !cpu.handle ||
	    ask_agent(rocr, cpu, HSA_AGENT_INFO_NODE, &index))
		return -1;
	return (int)index * NODE_STRIDE;
}

/* sysfs comes first because it is also right when node numbers have gaps. */
static int find_gpu_nodes(struct rocr *rocr)
{
	if (rocr->gpus.count == 0)
		return rocr->host->fail(ENODEV, "the HSA runtime has no GPU");
	rocr->gpu_nodes = calloc((size_t)rocr->gpus.count, sizeof(*rocr->gpu_nodes));
	if (!rocr->gpu_nodes)
		return out_of_memory(rocr);
	for (int i = 0; i < rocr->gpus.count; i++) {
		int node = node_from_sysfs(rocr, rocr->gpus.items[i]);

		rocr->gpu_nodes[i] =
			node >= 0 ? node : node_from_runtime(rocr, rocr->gpus.items[i]);
	}
	return 0;
}

int rocr_discover(struct rocr *rocr)
{
	struct walk walk = { .rocr = rocr };
	int error =
		finish_walk(&walk, "hsa_iterate_agents",
			    ROCR_CALL(rocr, hsa_iterate_agents, (visit_agent, &walk), "%s", ""));

	if (!error)
		error = find_gpu_nodes(rocr);
	if (!error)
		error = find_pools(rocr, &walk.cpus);
	free(walk.cpus.items);
	return error;
}

void rocr_forget(struct rocr *rocr)
{
	free(rocr->gpus.items);
	free(rocr->gpu_nodes);
	free(rocr->pools);
	*rocr = (struct rocr){ .host = rocr->host, .call = rocr->call };
}

/* Boards without a product name go by their architecture, such as gfx90a. */
int rocr_describe_device(void *user_data, int ordinal, struct pin_plugin_device *device)
{
	const struct rocr *rocr = user_data;
	char name[AGENT_NAME_SIZE + 1] = "";

	if (ordinal < 0 || ordinal >= rocr->gpus.count)
		return rocr->host->fail(ENODEV, "the HSA runtime has no GPU %d", ordinal);
	hsa_agent_t gpu = rocr->gpus.items[ordinal];

	device->node = rocr->gpu_nodes[ordinal];
	if (ask_agent(rocr, gpu, HSA_AMD_AGENT_INFO_PRODUCT_NAME, name) || !name[0])
		ask_agent(rocr, gpu, HSA_AGENT_INFO_NAME, name);
	if (name[0])
		snprintf(device->name, sizeof(device->name), "%s", name);
	return 0;
}
