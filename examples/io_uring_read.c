/* io_uring_read.c - attach an io_uring ring as a device, and copy a file to
 * standard output with fixed-buffer reads into pin_alloc() blocks.
 *
 * The ring is a plugin that only registers: each region takes a slot in its
 * buffer table.  The kernel refuses a fixed read outside the slot that it
 * names, so a correct copy proves the registration. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <pinalloc-plugin.h>
#include <pinalloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { DEPTH = 4, BLOCK_BYTES = 128 << 10, SLOTS = 256, SLOT_BYTES = 1 << 30, EXIT_SKIPPED = 77 };

struct ring {
	struct io_uring uring;
	const struct pin_host *host;
	atomic_bool is_taken[SLOTS]; /* callbacks run on any thread */
};

/* An empty buffer unpins the slot. */
static int set_slot(struct ring *ring, unsigned slot, struct iovec buffer)
{
	uint64_t begin = ring->host->call_begin();
	int result = io_uring_register_buffers_update_tag(&ring->uring, slot, &buffer, NULL, 1);

	ring->host->call_end(begin, "io_uring", "io_uring_register", result, "slot %u, %p, %zu",
			     slot, buffer.iov_base, buffer.iov_len);
	if (result < 0)
		return ring->host->fail(-result, "io_uring_register: %s", strerror(-result));
	return 0;
}

static int ring_start(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	struct ring *ring = user_data;

	(void)offer; /* one device that registers, as preset */
	ring->host = host;
	return 0;
}

static int ring_register(void *user_data, struct pin_range *range)
{
	struct ring *ring = user_data;
	unsigned slot = 0;

	if (range->length > SLOT_BYTES)
		return ring->host->fail(ENOTSUP, "a fixed buffer has at most 1 GiB");
	while (atomic_exchange(&ring->is_taken[slot], true))
		if (++slot == SLOTS)
			return ring->host->fail(ENOMEM, "the buffer table is full");

	int error = set_slot(ring, slot, (struct iovec){ range->base, range->length });

	if (error)
		ring->is_taken[slot] = false;
	range->cookie[0] = slot; /* what pin_get_handle() gives */
	return error;
}

static int ring_unregister(void *user_data, struct pin_range *range)
{
	struct ring *ring = user_data;
	int error = set_slot(ring, (unsigned)range->cookie[0], (struct iovec){ 0 });

	if (!error)
		ring->is_taken[range->cookie[0]] = false;
	return error;
}

static const struct pin_plugin ring_plugin = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(struct pin_plugin),
	.name = "io_uring",
	.start = ring_start,
	.register_range = ring_register,
	.unregister_range = ring_unregister,
};

static _Noreturn void die(const char *what, const char *why)
{
	fprintf(stderr, "io_uring_read: %s: %s\n", what, why);
	exit(EXIT_FAILURE);
}

/* Fills the blocks in one submission with the file's bytes from `offset` on. */
static void read_blocks(struct ring *ring, int file, uint64_t offset, char *const blocks[],
			size_t lengths[])
{
	for (unsigned i = 0; i < DEPTH; i++) {
		struct io_uring_sqe *request = io_uring_get_sqe(&ring->uring);
		uintptr_t slot;

		if (pin_get_handle(blocks[i], ring_plugin.name, &slot))
			die("pin_get_handle", pin_last_error());
		io_uring_prep_read_fixed(request, file, blocks[i], BLOCK_BYTES,
					 offset + i * BLOCK_BYTES, (int)slot);
		request->user_data = i;
	}
	int submitted = io_uring_submit(&ring->uring);

	if (submitted != DEPTH)
		die("io_uring_submit", strerror(submitted < 0 ? -submitted : EAGAIN));
	for (unsigned i = 0; i < DEPTH; i++) {
		struct io_uring_cqe *reply;
		int result = io_uring_wait_cqe(&ring->uring, &reply);

		if (result == 0)
			result = reply->res;
		if (result < 0)
			die("fixed read", strerror(-result));
		lengths[reply->user_data] = (size_t)result;
		io_uring_cqe_seen(&ring->uring, reply);
	}
}

static uint64_t copy_file(struct ring *ring, int file, char *const blocks[])
{
	size_t lengths[DEPTH] = { 0 };
	uint64_t copied = 0;

	do {
		read_blocks(ring, file, copied, blocks, lengths);
		for (unsigned i = 0; i < DEPTH; i++) {
			if (fwrite(blocks[i], 1, lengths[i], stdout) != lengths[i] ||
			    fflush(stdout))
				die("standard output", strerror(errno));
			copied += lengths[i];
			if (lengths[i] < BLOCK_BYTES)
				break; /* the later blocks do not follow on from a short read */
		}
	} while (lengths[0] > 0);
	return copied;
}

static int open_file(const char *path)
{
	struct stat status;
	int file = open(path, O_RDONLY);

	if (file < 0 || fstat(file, &status))
		die(path, strerror(errno));
	if (!S_ISREG(status.st_mode))
		die(path, "not a regular file");
	return file;
}

/* Containers often forbid io_uring, and an empty table needs Linux 5.19. */
static void open_ring(struct ring *ring)
{
	int result = io_uring_queue_init(DEPTH, &ring->uring, 0);

	if (result == 0)
		result = io_uring_register_buffers_sparse(&ring->uring, SLOTS);
	if (result < 0) {
		fprintf(stderr, "io_uring_read: no ring with a sparse buffer table: %s\n",
			strerror(-result));
		exit(EXIT_SKIPPED);
	}
}

static char *new_block(void)
{
	char *block = pin_alloc(BLOCK_BYTES, NULL);

	if (!block)
		die("pin_alloc", pin_last_error());
	return block;
}

int main(int argc, char **argv)
{
	static struct ring ring;
	char *blocks[DEPTH];

	if (argc != 2)
		die("usage", "io_uring_read FILE");
	int file = open_file(argv[1]);

	open_ring(&ring);

	/* The ring learns of the blocks from before it was attached, and of those after. */
	blocks[0] = new_block();
	if (pin_attach_plugin(&ring_plugin, &ring))
		die("pin_attach_plugin", pin_last_error());
	for (unsigned i = 1; i < DEPTH; i++)
		blocks[i] = new_block();

	fprintf(stderr, "read %llu bytes into fixed buffers\n",
		(unsigned long long)copy_file(&ring, file, blocks));

	if (pin_detach_plugin(ring_plugin.name))
		die("pin_detach_plugin", pin_last_error());
	io_uring_queue_exit(&ring.uring);
	for (unsigned i = 0; i < DEPTH; i++)
		pin_free(blocks[i]);
	return EXIT_SUCCESS;
}
