/* limits.c - what the loader and the kernel make hard: modules that look past us, and forks. */
#include "scenario.h"
#include "support/filter.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGEMAP_EXCLUSIVE_BIT = 56 };

static void *(*module_malloc)(size_t);
static void (*module_free)(void *);

static void load_module(const char *path, int flags)
{
	void *module = must_open(path, flags);

	module_malloc = must_find(module, "module_malloc");
	module_free = must_find(module, "module_free");
}

static void assert_shares_our_heap(void)
{
	void *block = module_malloc(2 * MIB);

	ck_assert(is_ours(block));
	module_free(block);
	for (size_t size = 8; size < 2 * MIB; size *= 4)
		module_free(memset(must_malloc(size), 'x', size));
}

static void an_ordinary_module_shares_our_heap(void)
{
	load_module(MODULE_FILE, 0);
	assert_shares_our_heap();
}

static void a_deepbind_module_shares_our_heap(void)
{
	load_module(MODULE_FILE, RTLD_DEEPBIND);
	assert_shares_our_heap();
}

/* As ctypes.CDLL("libc.so.6") does. */
static void a_handle_of_libc_leads_to_our_heap(void)
{
	static const char *const names[] = {
		"calloc",  "realloc",        "memalign",           "aligned_alloc", "valloc",
		"pvalloc", "posix_memalign", "malloc_usable_size", "mprotect",      "munlock"
	};
	void *libc = must_open(LIBC_SO, RTLD_NOLOAD);

	module_malloc = must_find(libc, "malloc");
	module_free = must_find(libc, "free");
	assert_shares_our_heap();
	for (int i = 0; i < COUNT_OF(names); i++)
		ck_assert_ptr_eq(must_find(libc, names[i]), must_find(RTLD_DEFAULT, names[i]));
	ck_assert(!strstr(mapping_field(must_find(libc, "gnu_get_libc_version"), "VmFlags"), "wr"));
}

static void glibcs_inner_names_still_lead_to_its_heap(void)
{
	void *(*glibcs_malloc)(size_t) = must_find(RTLD_DEFAULT, "__libc_malloc");
	void *block = glibcs_malloc(100);

	ck_assert(block && !is_ours(block));
	heap.free(block);
}

static void run_in_a_sandbox(void)
{
	pid_t child = fork();

	if (child == 0) {
		refuse_to_make_writable(EACCES);
		execl("/bin/sh", "sh", "-c", "text=$(echo a b c); test ${#text} = 5", NULL);
		_exit(1);
	}
	assert_clean_exit(child);
}

static void a_sandbox_that_guards_libc_gets_one_warning(void)
{
	if (!can_filter_calls(__func__))
		return;
	const char *text = stderr_of(run_in_a_sandbox);

	ck_assert_contains(text, "RTLD_DEEPBIND");
	ck_assert_ptr_eq(strchr(text, '\n'), strrchr(text, '\n'));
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
		SCENARIO(an_ordinary_module_shares_our_heap),
		UNDER_BOTH(a_deepbind_module_shares_our_heap),
		UNDER_BOTH(a_handle_of_libc_leads_to_our_heap),
		SCENARIO(glibcs_inner_names_still_lead_to_its_heap),
		UNDER_BOTH(a_sandbox_that_guards_libc_gets_one_warning),
		SCENARIO(fork_copies_what_a_device_has_pinned),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
