/* rdma_write.c - attach an RDMA protection domain as a device, and have the
 * network card copy one pin_alloc() block to another.
 *
 * Each region becomes one memory region, so a block needs no ibv_reg_mr() of
 * its own, and a GPU's plugin can pin the same pages.  The price is that a
 * peer with a block's key can write anywhere in that block's region. */
#include "rdma_loopback.h"

#include <errno.h>
#include <pinalloc-plugin.h>
#include <pinalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 256 << 10, EXIT_SKIPPED = 77 };

static const struct pin_host *host;

static int verbs_start(void *domain, const struct pin_host *services, struct pin_offer *offer)
{
	(void)domain;
	(void)offer; /* one device that registers, as preset */
	host = services;
	return 0;
}

static int verbs_register(void *domain, struct pin_range *range)
{
	unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_mr *region = ibv_reg_mr(domain, range->base, range->length,
					   range->flags & PIN_RANGE_READ_ONLY ? 0 : access);
	int error = errno;

	range->cookie[0] = (uintptr_t)region; /* what pin_get_handle() gives */
	return region ? 0 : host->fail(error, "ibv_reg_mr: %s", strerror(error));
}

static int verbs_unregister(void *domain, struct pin_range *range)
{
	int error = ibv_dereg_mr((struct ibv_mr *)range->cookie[0]);

	(void)domain;
	return error ? host->fail(error, "ibv_dereg_mr: %s", strerror(error)) : 0;
}

static const struct pin_plugin verbs_plugin = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(struct pin_plugin),
	.name = "verbs",
	.start = verbs_start,
	.register_range = verbs_register,
	.unregister_range = verbs_unregister,
};

static _Noreturn void die(const char *what, const char *why)
{
	fprintf(stderr, "rdma_write: %s: %s\n", what, why);
	exit(EXIT_FAILURE);
}

static const struct ibv_mr *region_of(const void *block)
{
	uintptr_t handle;

	if (pin_get_handle(block, verbs_plugin.name, &handle))
		die("pin_get_handle", pin_last_error());
	return (const struct ibv_mr *)handle;
}

int main(void)
{
	struct loopback loopback;
	int error = loopback_open(&loopback);

	if (error == ENODEV || error == ENETDOWN) {
		fprintf(stderr, "rdma_write: no RDMA device to use: %s\n", strerror(error));
		loopback_close(&loopback);
		return EXIT_SKIPPED;
	}
	if (error)
		die("cannot connect a queue pair", strerror(error));
	if (pin_attach_plugin(&verbs_plugin, loopback.domain))
		die("pin_attach_plugin", pin_last_error());

	uint32_t *from = pin_alloc(BLOCK_BYTES, NULL);
	uint32_t *to = pin_calloc(1, BLOCK_BYTES, NULL);

	if (!from || !to)
		die("pin_alloc", pin_last_error());
	for (uint32_t i = 0; i < BLOCK_BYTES / sizeof(*from); i++)
		from[i] = ~i;

	const char *failure = loopback_write(&loopback, to, region_of(to)->rkey, from,
					     region_of(from)->lkey, BLOCK_BYTES);

	if (failure || memcmp(to, from, BLOCK_BYTES) != 0)
		die("RDMA write", failure ? failure : "the data differs");
	printf("%s wrote %d bytes from one block to another\n",
	       ibv_get_device_name(loopback.context->device), BLOCK_BYTES);

	pin_free(from);
	pin_free(to);
	/* The memory regions must end before their domain does. */
	if (pin_detach_plugin(verbs_plugin.name))
		die("pin_detach_plugin", pin_last_error());
	loopback_close(&loopback);
	return EXIT_SUCCESS;
}
