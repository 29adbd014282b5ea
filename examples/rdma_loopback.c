/* rdma_loopback.c - a queue pair that is connected to itself. */
#include "rdma_loopback.h"

#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>

/* On Ethernet, the first GID is the link-local one, which a loopback interface cannot reach. */
enum { PORT = 1, ROCE_GID_INDEX = 1 };

static int find_own_path(struct ibv_context *context, struct ibv_qp_attr *path)
{
	struct ibv_port_attr port;
	int error = ibv_query_port(context, PORT, &port);

	if (error)
		return error;
	if (port.state != IBV_PORT_ACTIVE)
		return ENETDOWN;
	path->path_mtu = port.active_mtu;
	path->ah_attr = (struct ibv_ah_attr){ .dlid = port.lid, .port_num = PORT };
	if (port.link_layer != IBV_LINK_LAYER_ETHERNET)
		return 0;
	path->ah_attr.is_global = 1;
	path->ah_attr.grh.sgid_index = ROCE_GID_INDEX;
	path->ah_attr.grh.hop_limit = 1;
	return ibv_query_gid(context, PORT, ROCE_GID_INDEX, &path->ah_attr.grh.dgid) ? EIO : 0;
}

static int connect_to_itself(struct ibv_qp *pair)
{
	static const struct {
		enum ibv_qp_state state;
		int needs;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attributes = { .port_num = PORT,
					  .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
					  .dest_qp_num = pair->qp_num,
					  .timeout = 18, /* about a second */
					  .retry_cnt = 7 };
	int error = find_own_path(pair->context, &attributes);

	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]) && !error; i++) {
		attributes.qp_state = steps[i].state;
		error = ibv_modify_qp(pair, &attributes, IBV_QP_STATE | steps[i].needs);
	}
	return error;
}

static struct ibv_context *open_first_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	bool is_present = devices && devices[0];
	struct ibv_context *context = is_present ? ibv_open_device(devices[0]) : NULL;
	int error = is_present ? errno : ENODEV;

	if (devices)
		ibv_free_device_list(devices);
	errno = error;
	return context;
}

int loopback_open(struct loopback *loopback)
{
	struct ibv_qp_init_attr shape = { .qp_type = IBV_QPT_RC,
					  .cap = { .max_send_wr = 1, .max_send_sge = 1 },
					  .sq_sig_all = 1 };

	*loopback = (struct loopback){ .context = open_first_device() };
	if (loopback->context)
		loopback->domain = ibv_alloc_pd(loopback->context);
	if (loopback->domain)
		loopback->completions = ibv_create_cq(loopback->context, 1, NULL, NULL, 0);
	shape.send_cq = shape.recv_cq = loopback->completions;
	if (loopback->completions)
		loopback->pair = ibv_create_qp(loopback->domain, &shape);
	return loopback->pair ? connect_to_itself(loopback->pair) : errno;
}

void loopback_close(struct loopback *loopback)
{
	if (loopback->pair)
		ibv_destroy_qp(loopback->pair);
	if (loopback->completions)
		ibv_destroy_cq(loopback->completions);
	if (loopback->domain)
		ibv_dealloc_pd(loopback->domain);
	if (loopback->context)
		ibv_close_device(loopback->context);
}

const char *loopback_write(struct loopback *loopback, void *to, uint32_t to_rkey, const void *from,
			   uint32_t from_lkey, uint32_t size)
{
	struct ibv_sge source = { .addr = (uintptr_t)from, .length = size, .lkey = from_lkey };
	struct ibv_send_wr request = { .opcode = IBV_WR_RDMA_WRITE,
				       .sg_list = &source,
				       .num_sge = 1,
				       .wr.rdma = { (uintptr_t)to, to_rkey } };
	struct ibv_send_wr *refused;
	struct ibv_wc completion;
	int error = ibv_post_send(loopback->pair, &request, &refused);
	int count;

	if (error)
		return strerror(error);
	while ((count = ibv_poll_cq(loopback->completions, 1, &completion)) == 0)
		sched_yield();
	if (count < 0)
		return "the completion queue cannot be polled";
	return completion.status == IBV_WC_SUCCESS ? NULL : ibv_wc_status_str(completion.status);
}
