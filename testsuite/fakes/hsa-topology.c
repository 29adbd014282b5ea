/* hsa-topology.c - the fake HSA runtime's agents and memory pools.
 *
 * Whoever goes by order picks wrongly: a DSP comes before the GPUs, and the
 * plain fine-grained pool comes last. */
#include "hsa-driver.h"

#include <stdio.h>
#include <string.h>

#define FINE HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
#define COARSE HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
#define KERNARG HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT

/* Writes exactly the bytes of the attribute's type. */
#define ANSWER(type, answer) (memcpy(value, &(type){ answer }, sizeof(type)), HSA_STATUS_SUCCESS)

enum { EXTENDED_SCOPE = 8, AGENT_INFO_NEAREST_CPU = 0xA113, NAME_SIZE = 64 };
enum { ABSENT_PCI_DOMAIN = 0xfa4e, GENERATION_SHIFT = 16, POOL_BIT = 0x8000 };

static struct agent agents[MAX_AGENTS];
static int agent_count;

static struct agent *add_agent(hsa_device_type_t kind, int ordinal)
{
	if (agent_count == MAX_AGENTS)
		fake_violation("there is room for only %d agents", MAX_AGENTS);
	agents[agent_count] = (struct agent){ .kind = kind, .ordinal = ordinal };
	return &agents[agent_count++];
}

static void add_pool(struct agent *agent, hsa_amd_segment_t segment, uint32_t flags)
{
	agent->pools[agent->pool_count++] = (struct pool){ agent, segment, flags };
}

static void add_cpu(int node)
{
	struct agent *cpu = add_agent(HSA_DEVICE_TYPE_CPU, node);

	add_pool(cpu, HSA_AMD_SEGMENT_GROUP, 0);
	add_pool(cpu, HSA_AMD_SEGMENT_GLOBAL, KERNARG | FINE);
	if (!runtime.is_apu)
		add_pool(cpu, HSA_AMD_SEGMENT_GLOBAL, COARSE);
	add_pool(cpu, HSA_AMD_SEGMENT_GLOBAL, EXTENDED_SCOPE);
	add_pool(cpu, HSA_AMD_SEGMENT_GLOBAL, FINE);
}

void build_topology(void)
{
	agent_count = 0;
	for (int node = 0; node < runtime.node_count; node++)
		add_cpu(node);
	add_agent(HSA_DEVICE_TYPE_DSP, 0);
	for (int ordinal = 0; ordinal < runtime.gpu_count; ordinal++)
		add_agent(HSA_DEVICE_TYPE_GPU, ordinal);
}

const struct agent *agent_of_kind(hsa_device_type_t kind, int ordinal)
{
	for (int i = 0; i < agent_count; i++)
		if (agents[i].kind == kind && agents[i].ordinal == ordinal)
			return &agents[i];
	fake_violation("there is no agent %d of kind %d", ordinal, kind);
}

const struct pool *pool_with_flags(const struct agent *agent, uint32_t flags)
{
	for (int i = 0; agent && i < agent->pool_count; i++)
		if (agent->pools[i].flags == flags)
			return &agent->pools[i];
	fake_violation("the agent has no pool with flags %#x", flags);
}

hsa_agent_t agent_handle(const struct agent *agent)
{
	return (hsa_agent_t){ runtime.generation << GENERATION_SHIFT | (uint64_t)(agent - agents) };
}

static hsa_amd_memory_pool_t pool_handle(const struct pool *pool)
{
	uint64_t index =
		(uint64_t)((pool->owner - agents) * POOLS_PER_AGENT + (pool - pool->owner->pools));

	return (hsa_amd_memory_pool_t){ runtime.generation << GENERATION_SHIFT | POOL_BIT | index };
}

const struct agent *find_agent(hsa_agent_t handle)
{
	uint64_t index = handle.handle - (runtime.generation << GENERATION_SHIFT);

	return index < (uint64_t)agent_count ? &agents[index] : NULL;
}

const struct pool *find_pool(hsa_amd_memory_pool_t handle)
{
	uint64_t index = handle.handle - (runtime.generation << GENERATION_SHIFT | POOL_BIT);

	if (index >= (uint64_t)agent_count * POOLS_PER_AGENT)
		return NULL;
	const struct pool *pool = &agents[index / POOLS_PER_AGENT].pools[index % POOLS_PER_AGENT];

	return pool->owner ? pool : NULL;
}

static hsa_status_t walk_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data)
{
	hsa_status_t status = visit ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;

	for (int i = 0; i < agent_count && !status; i++) {
		hsa_agent_t handle = agent_handle(&agents[i]);

		fake_unlock();
		status = visit(handle, data);
		fake_lock();
	}
	return status;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data)
{
	return RUNTIME_CALL(walk_agents(visit, data));
}

static hsa_status_t walk_pools(const struct agent *agent,
			       hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data)
{
	hsa_status_t status = visit ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;

	if (!agent)
		return HSA_STATUS_ERROR_INVALID_AGENT;
	for (int i = 0; i < agent->pool_count && !status; i++) {
		hsa_amd_memory_pool_t handle = pool_handle(&agent->pools[i]);

		fake_unlock();
		status = visit(handle, data);
		fake_lock();
	}
	return status;
}

hsa_status_t
hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
				   hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data)
{
	return RUNTIME_CALL(walk_pools(find_agent(agent), visit, data));
}

static hsa_status_t answer_name(char *value, const char *stem, int ordinal)
{
	memset(value, 0, NAME_SIZE);
	if (stem)
		snprintf(value, NAME_SIZE, "%s%d", stem, ordinal);
	return HSA_STATUS_SUCCESS;
}

static uint64_t nearest_cpu(const struct agent *agent)
{
	int node = agent->ordinal % runtime.node_count;

	if (agent->kind != HSA_DEVICE_TYPE_GPU)
		return 0;
	return agent_handle(agent_of_kind(HSA_DEVICE_TYPE_CPU, node)).handle;
}

static hsa_status_t agent_info(const struct agent *agent, int attribute, void *value)
{
	if (!agent)
		return HSA_STATUS_ERROR_INVALID_AGENT;
	switch (value ? attribute : -1) {
	case HSA_AGENT_INFO_DEVICE:
		return ANSWER(hsa_device_type_t, agent->kind);
	case HSA_AGENT_INFO_NODE:
		return ANSWER(uint32_t, (uint32_t)(agent - agents));
	case HSA_AGENT_INFO_NAME:
		return answer_name(value, "gfx90", agent->ordinal);
	case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
		return answer_name(value, NULL, 0);
	case HSA_AMD_AGENT_INFO_DOMAIN:
		return ANSWER(uint32_t, ABSENT_PCI_DOMAIN);
	case HSA_AMD_AGENT_INFO_BDFID:
		return ANSWER(uint32_t, (uint32_t)(agent->ordinal + 1) << 8);
	case AGENT_INFO_NEAREST_CPU:
		return ANSWER(hsa_agent_t, nearest_cpu(agent));
	default:
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	}
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value)
{
	return RUNTIME_CALL(agent_info(find_agent(agent), attribute, value));
}

static hsa_status_t pool_info(const struct pool *pool, int attribute, void *value)
{
	if (!pool)
		return (hsa_status_t)HSA_STATUS_ERROR_INVALID_MEMORY_POOL;
	switch (value ? attribute : -1) {
	case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
		return ANSWER(hsa_amd_segment_t, pool->segment);
	case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
		if (pool->segment != HSA_AMD_SEGMENT_GLOBAL)
			fake_violation("only a global pool has global flags");
		return ANSWER(uint32_t, pool->flags);
	case HSA_AMD_MEMORY_POOL_INFO_SIZE:
		return ANSWER(size_t, (size_t)64 << 30);
	case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED:
		return ANSWER(bool, pool->segment == HSA_AMD_SEGMENT_GLOBAL);
	default:
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	}
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool,
					  hsa_amd_memory_pool_info_t attribute, void *value)
{
	return RUNTIME_CALL(pool_info(find_pool(pool), attribute, value));
}

static hsa_status_t access_info(const struct agent *agent, const struct pool *pool,
				hsa_amd_agent_memory_pool_info_t attribute, void *value)
{
	if (!agent)
		return HSA_STATUS_ERROR_INVALID_AGENT;
	if (!pool)
		return (hsa_status_t)HSA_STATUS_ERROR_INVALID_MEMORY_POOL;
	if (!value || attribute != HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	return ANSWER(hsa_amd_memory_pool_access_t,
		      HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
						hsa_amd_agent_memory_pool_info_t attribute,
						void *value)
{
	return RUNTIME_CALL(access_info(find_agent(agent), find_pool(pool), attribute, value));
}
