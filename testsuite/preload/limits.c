/* limits.c - the known limits that come from the loader and the kernel, and their ways out. */
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define LINKED_MODULE_FILE TEST_BUILD_DIR "/testsuite/preload/.libs/linked-module.so"

enum { PAGEMAP_EXCLUSIVE_BIT = 56 };

static void *(*module_malloc)(size_t);
static void (*module_free)(void *);

static void load_module(const char *path, int flags)
{
	void *module = must_open(path, flags);

	module_malloc = must_find(module, "module_malloc");
	module_free = must_find(module, "module_free");
}

/* glibc looks for a header before the block, so what it does depends on the neighbour. */
static char *block_after_zeroes(size_t size)
{
	for (char *last = heap.calloc(1, size), *next;; last = next) {
		next = heap.calloc(1, size);
		ck_require(last && next, "calloc failed");
		if (last + size == next || next + size == last)
			return next > last ? next : last;
	}
}

static void a_deepbind_module_uses_glibc(void)
{
	load_module(MODULE_FILE, RTLD_DEEPBIND);
	void *theirs = module_malloc(100);

	ck_assert(theirs && !is_ours(theirs));
	heap.free(theirs);
	assert_aborts(module_free, block_after_zeroes(64), "free(): invalid pointer");
}

static void assert_shares_our_heap(void)
{
	ck_assert(is_ours(module_malloc(100)));
	module_free(block_after_zeroes(64));
}

static void an_ordinary_module_shares_our_heap(void)
{
	load_module(MODULE_FILE, 0);
	assert_shares_our_heap();
}

static void a_deepbind_module_may_link_the_replacement(void)
{
	load_module(LINKED_MODULE_FILE, RTLD_DEEPBIND);
	assert_shares_our_heap();
}

static bool has_own_copy(const char *address)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry = 0;
	off_t offset = (off_t)((uintptr_t)address / page_size() * sizeof(entry));

	ck_assert_int_eq(pread(pagemap, &entry, sizeof(entry), offset), sizeof(entry));
	close(pagemap);
	return entry >> PAGEMAP_EXCLUSIVE_BIT & 1;
}

static void assert_shared(void *address)
{
	ck_assert(!has_own_copy(address));
}

static void assert_copied(void *address)
{
	ck_assert(has_own_copy(address));
}

/* The fake drivers pin nothing.  io_uring takes the same long-term pin as a real one. */
static bool pin_as_a_device(void *block, size_t size)
{
	struct io_uring_params parameters = { 0 };
	struct iovec buffer = { block, size };
	long ring = syscall(SYS_io_uring_setup, 1, &parameters);

	return ring >= 0 &&
	       syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1) == 0;
}

static void fork_copies_what_a_device_has_pinned(void)
{
	char *block = must_malloc(MIB);

	fill_pattern(block, MIB, 1);
	assert_locked(block, MIB);
	if (!runs_if(access("/proc/self/pagemap", R_OK) == 0, __func__, "/proc/self/pagemap"))
		return;
	in_child(assert_shared, block + MIB / 2);
	if (runs_if(pin_as_a_device(block, MIB), __func__, "io_uring"))
		in_child(assert_copied, block + MIB / 2);
}

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_deepbind_module_uses_glibc),
		SCENARIO(an_ordinary_module_shares_our_heap),
		SCENARIO(a_deepbind_module_may_link_the_replacement),
		SCENARIO(fork_copies_what_a_device_has_pinned),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
