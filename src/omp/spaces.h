/* spaces.h - the NUMA nodes of omp_high_bw_mem_space and omp_large_cap_mem_space. */
#ifndef PIN_OMP_SPACES_H
#define PIN_OMP_SPACES_H

#include "base/nodes.h"
#include "omp/abi.h"

/* Those that the kernel describes as such, and that this thread may use.  False if there are none,
 * as for any other space. */
bool pin_omp_find_nodes(omp_space_t space, struct pin_nodes *nodes);

/* As pin_init_allocator, for a thread that is bound to those nodes. */
pin_allocator_t *pin_omp_init_on_nodes(const struct pin_nodes *nodes, int ntraits,
				       const pin_trait_t traits[]);

#endif
