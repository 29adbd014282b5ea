/* system-calls.c - fail each system call in turn, at every use that a set of scenarios makes of it.
 *
 * A request must then succeed in full or fail with a cause.  Afterwards the same scenario must
 * succeed, and leave nothing locked, mapped, open or recorded. */
#include "inject.h"

#include "fakes/fake.h"

#include <dirent.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_BLOCKS = 16, HOLDS = 3, INNER_RANGES = 2, LEAK_ROUNDS = 4, LARGEST_PAGE = 65536 };

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static bool may_fail;
static const struct fake_control *driver; /* or NULL, for mlock */
static const char trace_pattern[] = TEST_BUILD_DIR "/faults-%p.json";

static struct {
	char *start;
	size_t size;
} blocks[MOST_BLOCKS];
static int block_count;

static bool succeeded(int error)
{
	expect(error == 0 || (may_fail && *pin_last_error()));
	return error == 0;
}

static bool is_pinned(const char *start, size_t size)
{
	if (driver)
		return pin_state(start) == PIN_STATE_DEVICE && driver->covers(start, size);
	return pin_state(start) == PIN_STATE_LOCKED && is_page_locked(start) &&
	       is_page_locked(start + size - 1);
}

/* Takes the result of a request.  Only the ends of a block are filled, to save time. */
static char *keep(char *block, size_t size, bool may_be_pageable)
{
	expect(block || errno == ENOMEM);
	if (!succeeded(block ? 0 : ENOMEM))
		return NULL;
	expect(is_pinned(block, size) ||
	       (may_be_pageable && pin_state(block) == PIN_STATE_PAGEABLE));
	for (int i = 0; i < block_count; i++)
		expect(!ranges_overlap(block, size, blocks[i].start, blocks[i].size));
	block[0] = block[size - 1] = (char)(block_count + 1);
	blocks[block_count].start = block;
	blocks[block_count++].size = size;
	return block;
}

static char *take(size_t size, pin_allocator_t *allocator)
{
	return keep(pin_alloc(size, allocator), size, false);
}

static char *forget_last(void)
{
	char *block = blocks[--block_count].start;

	expect(block[0] == block_count + 1 && block[blocks[block_count].size - 1] == block[0]);
	return block;
}

static void free_all(void)
{
	while (block_count > 0)
		pin_free(forget_last());
}

static void grow_last(size_t size)
{
	size_t old_size = blocks[block_count - 1].size;
	char *block = pin_realloc(blocks[block_count - 1].start, size, NULL);

	if (block) {
		expect(block[0] == block_count && block[old_size - 1] == block_count);
		block_count--;
	}
	keep(block, size, false);
}

static void plain_blocks(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };
	pin_info_t info = { .struct_size = sizeof(info) };
	char *first = take(24, NULL);

	expect(!first || (pin_query(first, &info) == 0 && info.block == first));
	take(5000, NULL);
	keep(pin_aligned_alloc(MIB, 100, NULL), 100, false);
	if (take(100 * KIB, NULL))
		grow_last(300 * KIB);
	char *zeroes = pin_calloc(2, MIB, NULL);

	expect(!zeroes || is_zeroed(zeroes, 2 * MIB));
	if (keep(zeroes, 2 * MIB, false))
		pin_free(forget_last());
	pin_trim();
	succeeded(pin_reserve(256 * KIB, NULL));
	expect(pin_get_stats(&stats) == 0);
}

/* In an empty pool, which has no spare records. */
static void reservation(void)
{
	succeeded(pin_reserve(256 * KIB, NULL));
}

static void use_allocator(pin_trait_key_t key, uintptr_t value, pin_trait_value_t fallback)
{
	pin_allocator_t *allocator = TRY_ALLOCATOR({ key, value }, { PIN_ATK_FALLBACK, fallback });
	int before = block_count;

	if (!succeeded(allocator ? 0 : errno))
		return;
	keep(pin_alloc(100, allocator), 100, fallback == PIN_ATV_DEFAULT_MEM_FB);
	keep(pin_alloc(200 * KIB, allocator), 200 * KIB, fallback == PIN_ATV_DEFAULT_MEM_FB);
	while (block_count > before)
		forget_last();
	pin_destroy_allocator(allocator);
}

static void allocators(void)
{
	use_allocator(PIN_ATK_POOL_SIZE, 64 * KIB, PIN_ATV_DEFAULT_MEM_FB);
	use_allocator(PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF, PIN_ATV_NULL_FB);
}

static void placements(void)
{
	use_allocator(PIN_ATK_NUMA_NODE, 0, PIN_ATV_NULL_FB);
	use_allocator(PIN_ATK_PARTITION, PIN_ATV_NEAREST, PIN_ATV_NULL_FB);
	use_allocator(PIN_ATK_PARTITION, PIN_ATV_INTERLEAVED, PIN_ATV_NULL_FB);
}

static int is_done_at_third_poll(void *polls)
{
	return ++*(int *)polls >= 3;
}

static void holds(void)
{
	int polls[HOLDS] = { 0 };
	char *block = take(1000, NULL);

	for (int i = 0; block && i < HOLDS; i++)
		succeeded(pin_hold(block, is_done_at_third_poll, &polls[i]));
	free_all();
	expect(pin_wait_holds() == 0);
}

/* The second range shares a page with the first, and the rest lie inside the second. */
static void ranges(void)
{
	static _Alignas(LARGEST_PAGE) char pages[4 * LARGEST_PAGE];
	char *second = pages + page_size() + 64;
	bool has_first = succeeded(pin_register(pages, page_size() + 64));
	bool has_second = succeeded(pin_register(second, page_size()));
	int inner = 0;

	while (has_second && inner < INNER_RANGES && succeeded(pin_register(second + inner, 1)))
		inner++;
	expect(!has_first || is_pinned(pages, page_size() + 64));
	expect(!has_first || pin_unregister(pages, page_size() + 64) == 0);
	expect(!has_second || is_pinned(second, page_size()));
	while (inner > 0)
		expect(pin_unregister(second + --inner, 1) == 0);
	expect(!has_second || pin_unregister(second, page_size()) == 0);
}

static void use_segment(const char *path)
{
	pin_segment_t *segment = TRY_SEGMENT(path, 100 * KIB, { PIN_ATK_BACKGROUND, !path });

	if (succeeded(segment ? pin_segment_wait(segment, SIZE_MAX) : errno))
		expect(is_pinned(pin_segment_base(segment), 100 * KIB));
	pin_segment_close(segment);
}

static void segments(void)
{
	char path[4096];

	snprintf(path, sizeof(path), TEST_BUILD_DIR "/faults-%d.segment", getpid());
	use_segment(NULL);
	use_segment(path);
	unlink(path);
}

static sem_t has_cached;
static sem_t may_exit;

static void *fill_cache(void *unused)
{
	take(64, NULL);
	free_all();
	sem_post(&has_cached);
	sem_wait(&may_exit);
	return unused;
}

static void threads(void)
{
	pthread_t thread;

	sem_init(&has_cached, 0, 0);
	sem_init(&may_exit, 0, 0);
	expect(__real_pthread_create(&thread, NULL, fill_cache, NULL) == 0);
	sem_wait(&has_cached);
	pin_trim();
	take(64, NULL);
	sem_post(&may_exit);
	join_thread(thread);
}

static void small_block(void)
{
	take(100, NULL);
}

/* Large enough to be faulted in by two threads, and too large for an ordinary user's mlock. */
static void large_block(void)
{
	if (driver)
		take(16 * MIB, NULL);
}

static void placed_by_driver(void)
{
	if (!driver)
		return;
	pin_allocator_t *allocator =
		TRY_ALLOCATOR({ PIN_ATK_NUMA_NODE, 0 }, { PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER });

	if (succeeded(allocator ? 0 : errno))
		take(100, allocator);
	free_all();
	pin_destroy_allocator(allocator);
}

static const struct scenario {
	void (*run)(void);
	const char *variable;
	const char *value;
	bool has_driver;
	bool needs_numa;
} scenarios[] = {
	{ .run = plain_blocks },
	{ .run = reservation },
	{ .run = allocators },
	{ .run = placements, .needs_numa = true },
	{ .run = holds },
	{ .run = ranges },
	{ .run = segments },
	{ .run = threads },
	{ .run = small_block, .variable = "PINALLOC_TRACE", .value = trace_pattern },
	{ .run = small_block, .variable = "PINALLOC_DEBUG", .value = "1" },
	{ .run = small_block, .variable = "PINALLOC_CACHE_MAX", .value = "0", .has_driver = true },
	{ .run = large_block, .has_driver = true },
	{ .run = ranges, .has_driver = true },
	{ .run = placed_by_driver, .has_driver = true, .needs_numa = true },
};

static int count_open_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	expect(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/* The helper thread may be reading a file just now. */
static bool has_open_files_at_most(int count)
{
	for (int tries = 0; tries < 1000; tries++) {
		if (count_open_files() <= count)
			return true;
		usleep(10000);
	}
	return false;
}

/* A trace that could not be started is missing or empty, but not in silence. */
static void check_trace_is_whole(void)
{
	char trace_path[4096];

	snprintf(trace_path, sizeof(trace_path), TEST_BUILD_DIR "/faults-%d.json", getpid());
	FILE *file = fopen(trace_path, "r");
	char end[sizeof("]}\n")] = "";

	if (file && fseek(file, -3, SEEK_END) == 0)
		expect(fread(end, 1, 3, file) == 3 && strcmp(end, "]}\n") == 0);
	else
		expect(strstr(captured_warnings(), "PINALLOC_TRACE"));
	if (file)
		fclose(file);
	unlink(trace_path);
}

/* Only the kernel can unmap a region, or unlock pages that are the caller's. */
static void check_nothing_is_left(const struct scenario *scenario)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	free_all();
	pin_trim();
	expect(pin_get_stats(&stats) == 0);
	expect(stats.live_bytes == 0 && stats.held_bytes == 0 && stats.regions == 0);
	expect(stats.pinned_bytes == 0 && stats.pageable_bytes == 0);
	expect(locked_bytes() == 0 || (is_failing("munlock") && scenario->run == ranges));
	expect(mapped_region_bytes() == 0 || keeps_failing("munmap"));
	expect(!driver || driver->range_count() == 0);
}

static void run_failing(const struct scenario *scenario)
{
	may_fail = true;
	begin_failing();
	/* A plugin that cannot be loaded leaves mlock, but not in silence. */
	if (driver && pin_device_count() == 0) {
		expect(captured_warning_count() > 0);
		driver = NULL;
	}
	scenario->run();
	free_all();
	pin_trim();
	end_failing();
	may_fail = false;
	check_nothing_is_left(scenario);
}

/* Some records are made once and kept.  Only a leak adds one each time. */
static bool leaks_records(const struct scenario *scenario)
{
	for (int round = 0; round < LEAK_ROUNDS; round++) {
		long before = records_in_use();

		run_failing(scenario);
		if (records_in_use() <= before)
			return false;
	}
	return true;
}

static void run_trial(void *arg)
{
	const struct scenario *scenario = arg;
	int open_files = count_open_files();

	if (scenario->variable)
		setenv(scenario->variable, scenario->value, 1);
	if (scenario->has_driver)
		setenv("PINALLOC_PLUGINS", "cuda", 1);
	else
		driver = NULL;
	run_failing(scenario);
	scenario->run();
	check_nothing_is_left(scenario);
	if (is_failing("pin_meta_alloc") || is_failing("mmap") || is_failing("mlock"))
		expect(!leaks_records(scenario));
	expect(has_open_files_at_most(open_files + (scenario->value == trace_pattern)));
	if (scenario->value == trace_pattern)
		check_trace_is_whole();
}

static bool has_numa(void)
{
	return access("/sys/devices/system/node/node0", F_OK) == 0 &&
	       syscall(SYS_get_mempolicy, NULL, NULL, 0UL, NULL, 0UL) == 0;
}

static bool machine_has_numa;

START_TEST(each_use_fails_in_turn)
{
	const struct fault *fault = &faults[_i];
	int uses = 0;

	driver = fake_open(TEST_BUILD_DIR FAKE_CUDA_FILE);
	ck_assert_msg(driver, "%s", dlerror());
	capture_warnings();
	for (int i = 0; i < COUNT_OF(scenarios); i++)
		if (machine_has_numa || !scenarios[i].needs_numa)
			uses += sweep(fault, run_trial, (void *)&scenarios[i]);
	printf("%s failed with error %d at each of %d uses\n", fault->call, fault->error, uses);
	ck_assert(uses > 0 || !fault->is_universal);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "every test"))
		return;
	machine_has_numa = runs_if(has_numa(), "placement", "NUMA nodes and the policy calls");
	tcase_add_loop_test(add_case(suite, "faults"), each_use_fails_in_turn, 0, fault_count);
}
