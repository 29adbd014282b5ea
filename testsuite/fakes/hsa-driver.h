/* hsa-driver.h - what the files of the fake HSA runtime share.  All needs the lock. */
#ifndef FAKE_HSA_DRIVER_H
#define FAKE_HSA_DRIVER_H

#include "fake-driver.h"
#include "hsa-control.h"

/* The body of a function that needs a running runtime. */
#define RUNTIME_CALL(work) \
	(hsa_status_t)     \
		FAKE_CALL(runtime.references ? (int)(work) : HSA_STATUS_ERROR_NOT_INITIALIZED)

enum { MAX_AGENTS = 64, POOLS_PER_AGENT = 5 };

struct agent;

struct pool {
	const struct agent *owner;
	hsa_amd_segment_t segment;
	uint32_t flags;
};

struct agent {
	hsa_device_type_t kind;
	int ordinal; /* among its kind */
	int pool_count;
	struct pool pools[POOLS_PER_AGENT];
};

/* Set by the first hsa_init(). */
extern struct runtime {
	long references;
	uint64_t generation; /* part of each handle, so that shutting down ends them all */
	int gpu_count;
	int node_count;
	bool is_apu;
	bool shares_pools;
} runtime;

/* hsa-topology.c.  The look-ups give NULL for a bad handle. */
void build_topology(void);
const struct agent *agent_of_kind(hsa_device_type_t kind, int ordinal);
const struct agent *find_agent(hsa_agent_t handle);
const struct pool *find_pool(hsa_amd_memory_pool_t handle);
const struct pool *pool_with_flags(const struct agent *agent, uint32_t flags);
hsa_agent_t agent_handle(const struct agent *agent);

/* hsa-memory.c */
void *resolve_for_gpu(int ordinal, const void *agent_address, size_t size);
void drop_all_memory(void);

/* hsa-signals.c */
void drop_all_signals(void);

#endif
