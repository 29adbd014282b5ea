/* rdma.c - a protection domain as a plugin, over Soft-RoCE.
 *
 * The driver copies through the pages that it pinned, not through our addresses.  So data arrives
 * only while each block is still on the pages that were registered. */
#include "guest.h"
#include "rdma_loopback.h"

#include <pinalloc-plugin.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define PLUGIN "verbs"

/* From a slab's block to one with a region of its own. */
static const size_t sizes[] = { 1, 100, 4 * KIB + 1, 300 * KIB, 9 * MIB + 5 };

static struct loopback loopback;

static int register_range(void *domain, struct pin_range *range)
{
	range->cookie[0] = (uintptr_t)ibv_reg_mr(domain, range->base, range->length,
						 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	return range->cookie[0] ? 0 : errno;
}

static int unregister_range(void *domain, struct pin_range *range)
{
	(void)domain;
	return ibv_dereg_mr((struct ibv_mr *)range->cookie[0]);
}

static void attach(void)
{
	static const struct pin_plugin plugin = { .abi = PIN_PLUGIN_ABI,
						  .size = sizeof(plugin),
						  .name = PLUGIN,
						  .register_range = register_range,
						  .unregister_range = unregister_range };

	ck_assert_int_eq(loopback_open(&loopback), 0);
	assert_ok(pin_attach_plugin(&plugin, loopback.domain));
}

static const struct ibv_mr *region_of(const void *block)
{
	uintptr_t handle;

	assert_ok(pin_get_handle(block, PLUGIN, &handle));
	return (const struct ibv_mr *)handle;
}

/* The memory regions in the kernel's resource table, of any process. */
struct table {
	int count;
	size_t bytes;
};

static struct table kernel_table(void)
{
	FILE *listing = popen("rdma resource show mr", "r");
	struct table table = { 0 };
	char line[256];

	ck_assert_ptr_nonnull(listing);
	while (fgets(line, sizeof(line), listing)) {
		const char *length = strstr(line, " mrlen ");

		ck_assert_msg(length, "rdma printed \"%s\"", line);
		table.count++;
		table.bytes += strtoull(length + strlen(" mrlen "), NULL, 10);
	}
	ck_assert_int_eq(pclose(listing), 0);
	return table;
}

static void assert_kernel_has(int count, size_t bytes)
{
	struct table table = kernel_table();

	ck_assert_int_eq(table.count, count);
	ck_assert_uint_eq(table.bytes, bytes);
	ck_assert_uint_eq(status_bytes("VmPin"), bytes);
}

struct transfer {
	char *from;
	char *to;
	size_t size;
};

static struct transfer new_transfer(size_t size)
{
	return (struct transfer){ must_alloc(size, NULL), must_alloc(size, NULL), size };
}

static void free_transfer(const struct transfer *transfer)
{
	pin_free(transfer->from);
	pin_free(transfer->to);
}

static void fill_both(const struct transfer *transfer, uint64_t tag)
{
	fill_pattern(transfer->from, transfer->size, tag);
	fill_pattern(transfer->to, transfer->size, tag);
}

static bool both_have(const struct transfer *transfer, uint64_t tag)
{
	return has_pattern(transfer->from, transfer->size, tag) &&
	       has_pattern(transfer->to, transfer->size, tag);
}

/* Writes to both blocks first, which would move them to new pages if they were copy-on-write. */
static void assert_arrives(const struct transfer *transfer, uint64_t tag)
{
	fill_pattern(transfer->from, transfer->size, tag);
	memset(transfer->to, 0, transfer->size);

	const char *failure =
		loopback_write(&loopback, transfer->to, region_of(transfer->to)->rkey,
			       transfer->from, region_of(transfer->from)->lkey, transfer->size);

	ck_assert_msg(!failure, "%zu bytes: %s", transfer->size, failure);
	ck_assert_msg(both_have(transfer, tag), "%zu bytes did not arrive whole", transfer->size);
}

START_TEST(a_write_arrives_in_regions_from_after_the_attach)
{
	attach();
	struct transfer transfer = new_transfer(sizes[_i]);

	assert_arrives(&transfer, 1);
}
END_TEST

START_TEST(a_write_arrives_in_regions_from_before_the_attach)
{
	struct transfer old = new_transfer(sizes[_i]);

	attach();
	assert_arrives(&old, 1);

	/* Too large for any region that exists. */
	char *fresh = must_alloc(24 * MIB, NULL);

	ck_assert_ptr_ne(region_of(fresh), region_of(old.from));
	assert_arrives(&(struct transfer){ old.from, fresh + 11 * MIB, old.size }, 2);
	assert_arrives(&(struct transfer){ fresh + 13 * MIB, old.to, old.size }, 3);
}
END_TEST

START_TEST(a_write_arrives_in_the_programs_own_registered_memory)
{
	size_t size = 3 * page_size();
	char *own = map_pages(4) + 100;

	attach();
	assert_ok(pin_register(own, size));
	assert_arrives(&(struct transfer){ must_alloc(size, NULL), own, size }, 1);

	int before = kernel_table().count;

	assert_ok(pin_unregister(own, size));
	ck_assert_int_eq(kernel_table().count, before - 1);
}
END_TEST

static void pass_turn(int link)
{
	ck_require(write(link, "", 1) == 1, "the other process is gone");
}

static void await_turn(int link)
{
	char byte;

	ck_require(read(link, &byte, 1) == 1, "the other process is gone");
}

enum { BEFORE_FORK = 1, WHILE_SHARED, CHILDS_OWN, WHILE_WRITTEN, AFTER_EXIT };

/* It shares the parent's open device, so one ibv_dereg_mr() here would end the parent's region. */
static _Noreturn void be_the_child(const struct transfer *transfer, int link)
{
	await_turn(link);
	ck_require(both_have(transfer, BEFORE_FORK), "the parent's write reached the child");
	fill_both(transfer, CHILDS_OWN);
	pass_turn(link);
	await_turn(link);
	ck_require(both_have(transfer, CHILDS_OWN), "the parent's write reached the child");
	free_transfer(transfer);
	pin_trim();
	ck_require(!is_mapped(transfer->from) && !is_mapped(transfer->to), "a region was kept");
	exit(EXIT_SUCCESS);
}

START_TEST(a_write_arrives_after_a_fork)
{
	int link[2];

	attach();
	struct transfer transfer = new_transfer(sizes[_i]);
	struct table table = kernel_table();

	assert_arrives(&transfer, BEFORE_FORK);
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, link), 0);
	pid_t child = fork();

	close(link[child == 0 ? 0 : 1]);
	if (child == 0)
		be_the_child(&transfer, link[1]);

	assert_arrives(&transfer, WHILE_SHARED);
	pass_turn(link[0]);
	await_turn(link[0]);
	ck_assert_msg(both_have(&transfer, WHILE_SHARED), "the child's write reached the parent");
	assert_arrives(&transfer, WHILE_WRITTEN);
	pass_turn(link[0]);
	assert_clean_exit(child);

	assert_kernel_has(table.count, table.bytes);
	assert_arrives(&transfer, AFTER_EXIT);
	free_transfer(&transfer);
	pin_trim();
	assert_kernel_has(0, 0);
}
END_TEST

START_TEST(no_memory_region_outlives_a_trim)
{
	struct transfer transfers[COUNT_OF(sizes)];

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		if (i == COUNT_OF(sizes) / 2)
			attach();
		transfers[i] = new_transfer(sizes[i]);
	}
	ck_assert_int_ge(kernel_table().count, 3);

	/* The region that is still in use stays, and no other. */
	for (int i = 1; i < COUNT_OF(sizes); i++)
		free_transfer(&transfers[i]);
	pin_trim();
	assert_kernel_has(1, query_block(transfers[0].to).region_size);
	assert_arrives(&transfers[0], 1);

	free_transfer(&transfers[0]);
	pin_trim();
	assert_kernel_has(0, 0);

	/* New regions may have the old addresses, but not the old pages. */
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		transfers[i] = new_transfer(sizes[i]);
		assert_arrives(&transfers[i], 2);
	}
}
END_TEST

START_TEST(no_memory_region_outlives_a_detach)
{
	attach();
	struct transfer transfer = new_transfer(MIB);

	assert_arrives(&transfer, 1);
	ck_assert_int_gt(kernel_table().count, 0);
	assert_ok(pin_detach_plugin(PLUGIN));
	assert_kernel_has(0, 0);
	assert_locked(transfer.to, transfer.size);
	ck_assert(both_have(&transfer, 1));
}
END_TEST

void add_tests(Suite *suite)
{
	require_guest();
	TCase *tcase = add_case(suite, "rdma");

	tcase_add_loop_test(tcase, a_write_arrives_in_regions_from_after_the_attach, 0,
			    COUNT_OF(sizes));
	tcase_add_loop_test(tcase, a_write_arrives_in_regions_from_before_the_attach, 0,
			    COUNT_OF(sizes));
	tcase_add_test(tcase, a_write_arrives_in_the_programs_own_registered_memory);
	tcase_add_loop_test(tcase, a_write_arrives_after_a_fork, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, no_memory_region_outlives_a_trim);
	tcase_add_test(tcase, no_memory_region_outlives_a_detach);
}
