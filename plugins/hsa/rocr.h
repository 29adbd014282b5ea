/* rocr.h - what the files of the HSA plugin share.  ROCr is AMD's HSA runtime.
 *
 * Only starting and stopping write `struct rocr`, so it needs no lock. */
#ifndef PLUGIN_ROCR_H
#define PLUGIN_ROCR_H

#include "abi.h"
#include "common/common.h"

#define ROCR_PLUGIN_NAME "hsa"

#define ROCR_FUNCTIONS(X)                     \
	X(hsa_init)                           \
	X(hsa_shut_down)                      \
	X(hsa_status_string)                  \
	X(hsa_system_get_info)                \
	X(hsa_iterate_agents)                 \
	X(hsa_agent_get_info)                 \
	X(hsa_signal_load_scacquire)          \
	X(hsa_amd_agent_iterate_memory_pools) \
	X(hsa_amd_agent_memory_pool_get_info) \
	X(hsa_amd_memory_pool_get_info)       \
	X(hsa_amd_memory_pool_allocate)       \
	X(hsa_amd_memory_pool_free)           \
	X(hsa_amd_agents_allow_access)        \
	X(hsa_amd_memory_lock_to_pool)        \
	X(hsa_amd_memory_unlock)              \
	X(hsa_amd_pointer_info)

struct rocr_functions {
#define ROCR_SLOT(name) __typeof__(name) *(name);
	ROCR_FUNCTIONS(ROCR_SLOT)
#undef ROCR_SLOT
};

struct rocr_agents {
	hsa_agent_t *items;
	int count;
};

/* A CPU agent's fine-grained pool, which every GPU can be given access to. */
struct rocr_pool {
	hsa_amd_memory_pool_t handle;
	int node;
};

struct rocr {
	const struct pin_host *host;
	struct rocr_functions call;
	struct rocr_agents gpus; /* in the runtime's order, which gives the ordinals */
	int *gpu_nodes;          /* by ordinal; -1 if unknown */
	struct rocr_pool *pools; /* at least one */
	int pool_count;
};

#define ROCR_CALL(rocr, function, arguments, ...) \
	PLUGIN_CALL((rocr)->host, ROCR_PLUGIN_NAME, (rocr)->call, function, arguments, __VA_ARGS__)

/* As ROCR_CALL, but gives 0, or an errno value through host->fail(). */
#define ROCR_TRY(rocr, function, arguments, ...) \
	rocr_check(rocr, #function, ROCR_CALL(rocr, function, arguments, __VA_ARGS__))

/* runtime.c.  A successful open holds one reference to the runtime, and close drops it. */
int rocr_open(struct rocr *rocr, bool is_joining);
void rocr_close(const struct rocr *rocr);
int rocr_check(const struct rocr *rocr, const char *function, hsa_status_t status);
int rocr_fail(const struct rocr *rocr, int error, const char *function, hsa_status_t status);

/* topology.c.  Forgetting is safe however far discovery came. */
int rocr_discover(struct rocr *rocr);
void rocr_forget(struct rocr *rocr);
int rocr_describe_device(void *user_data, int ordinal, struct pin_plugin_device *device);

/* memory.c */
int rocr_allocate(void *user_data, struct pin_range *range);
int rocr_release(void *user_data, struct pin_range *range);
int rocr_register(void *user_data, struct pin_range *range);
int rocr_unregister(void *user_data, struct pin_range *range);

#endif
