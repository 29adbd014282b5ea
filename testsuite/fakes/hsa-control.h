/* hsa-control.h - what is particular to the fake HSA runtime.
 *
 * Beside those of fake.h, it reads these FAKE_HSA_ variables at the first hsa_init():
 *
 *   NO_KFD=1         hsa_init fails, as without the kernel driver
 *   GPUS=N           GPUs (1); GPU g is nearest to node (g + FIRST_NODE) modulo NODES
 *   NODES=N          CPU agents (1)
 *   EMPTY_NODES=mask nodes without memory, whose pools have size 0
 *   CLOSED_NODES=mask nodes whose pools the last GPU may never access
 *   VERSION=5|6      5 is ROCr 5.2: no nearest CPU, product name or extended-scope pool (6)
 *   SVM=1            a lock keeps the host address and is hidden from hsa_amd_pointer_info
 *   APU=1            no coarse host pool, and locking does nothing
 *   FORK=N           what pool memory does over fork, from enum fake_hsa_fork (0)
 *   MAX_ALLOCATION=N bytes in one allocation (64 GiB)
 *   MAX_MAPPED=N     bytes allocated and locked together (64 GiB)
 *   LOCK_READ_ONLY=1 read-only memory can be locked
 *   LOCK_SHARED=0    shared mappings cannot be locked
 *
 * STRINGS_NEED_INIT=1 makes hsa_status_string fail before hsa_init.  object_count()
 * is the references to the runtime plus the signals. */
#ifndef FAKE_HSA_CONTROL_H
#define FAKE_HSA_CONTROL_H

#include "fake.h"

/* The headers declare two functions without a prototype. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
#pragma GCC visibility push(default)
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
hsa_status_t hsa_init(void);
hsa_status_t hsa_shut_down(void);
#pragma GCC visibility pop
#pragma GCC diagnostic pop

enum fake_hsa_fork {
	FAKE_HSA_FORK_ABSENT,       /* the child has no mapping */
	FAKE_HSA_FORK_LARGE_COPIED, /* the same, but from 2 MiB on it gets a copy */
	FAKE_HSA_FORK_SHARED
};

struct fake_hsa_memory {
	bool is_locked;      /* and not a pool's allocation */
	uint32_t pool_flags; /* its coherence, as hsa_amd_memory_pool_global_flag_t */
	int node;            /* of its pool */
};

/* Exported as fake_hsa_control.  All but references() need a running runtime. */
struct fake_hsa_control {
	long (*references)(void);
	hsa_agent_t (*gpu)(int ordinal);
	hsa_agent_t (*cpu)(int node);
	hsa_amd_memory_pool_t (*pool)(hsa_agent_t agent, uint32_t flags);

	/* The host bytes that a GPU reaches at an address of its own; NULL if it would fault. */
	void *(*resolve)(int ordinal, const void *agent_address, size_t size);
	bool (*describe)(const void *address, struct fake_hsa_memory *memory);
};

#endif
