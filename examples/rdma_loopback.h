/* rdma_loopback.h - a queue pair that is connected to itself.  Nothing here concerns pinalloc. */
#ifndef RDMA_LOOPBACK_H
#define RDMA_LOOPBACK_H

#include <infiniband/verbs.h>

struct loopback {
	struct ibv_context *context;
	struct ibv_pd *domain;
	struct ibv_cq *completions;
	struct ibv_qp *pair;
};

/* On the first port of the first device.  Returns 0 or an errno value: ENODEV if there is no
 * device, and ENETDOWN if the port is not active.  Close it either way. */
int loopback_open(struct loopback *loopback);
void loopback_close(struct loopback *loopback);

/* Does one RDMA write and waits for its end.  Returns NULL, or why it failed. */
const char *loopback_write(struct loopback *loopback, void *to, uint32_t to_rkey, const void *from,
			   uint32_t from_lkey, uint32_t size);

#endif
