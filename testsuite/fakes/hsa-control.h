/* hsa-control.h - what is particular to the fake HSA runtime.
 *
 * It serves for failures that the real ROCr cannot be made to give; see kfd/kfd.h for the rest.
 * Beside those of fake.h, it reads these FAKE_HSA_ variables at the first hsa_init():
 *
 *   GPUS=N           GPUs (1); GPU g is nearest to node g modulo NODES
 *   NODES=N          CPU agents (1)
 *   APU=1            no coarse host pool, and locking does nothing
 *   SHARED_POOLS=1   a forked child shares pool memory, where otherwise it has none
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

/* Exported as fake_hsa_control.  All but references() need a running runtime. */
struct fake_hsa_control {
	long (*references)(void);
	hsa_agent_t (*gpu)(int ordinal);
	uint32_t (*pool_flags)(const void *address); /* of the pool that it is locked to or from */

	/* The host bytes that a GPU reaches at an address of its own; NULL if it would fault. */
	void *(*resolve)(int ordinal, const void *agent_address, size_t size);
};

#endif
