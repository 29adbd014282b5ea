/* stand-in-rocr.c - under the real ROCr, the stand-in shows and catches what other suites rely on.
 */
#include "runtimes.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static void start_runtime(void)
{
	ck_assert_hsa(HSA(hsa_init)());
	kfd->set_baseline();
}

static hsa_status_t try_locking(void *address, size_t size)
{
	void *gpu_address;

	return HSA(hsa_amd_memory_lock)(address, size, NULL, 0, &gpu_address);
}

static char *lock(void *address, size_t size)
{
	void *gpu_address;

	ck_assert_hsa(HSA(hsa_amd_memory_lock)(address, size, NULL, 0, &gpu_address));
	return gpu_address;
}

START_TEST(the_topology_is_as_asked)
{
	char name[64];
	uint32_t node;

	setenv("KFD_GPUS", "3", 1);
	setenv("KFD_NODES", "2", 1);
	start_runtime();
	ck_assert_hsa(HSA(hsa_agent_get_info)(gpu_agent(2), HSA_AGENT_INFO_NAME, name));
	ck_assert_str_eq(name, "gfx90a");
	ck_assert_hsa(HSA(hsa_agent_get_info)(cpu_agent(1), HSA_AGENT_INFO_NODE, &node));
	ck_assert_uint_eq(node, 1);
}
END_TEST

START_TEST(the_table_follows_a_lock)
{
	size_t page = page_size();
	char *pages = map_pages(3);

	start_runtime();
	char *gpu_address = lock(pages + 8, page);

	ck_assert(kfd->covers(pages, 2 * page) && !kfd->covers(pages, 3 * page));
	ck_assert(!kfd->touches(pages + 2 * page, page));
	ck_assert_uint_eq(kfd->range_count(), 1);
	ck_assert_uint_eq(kfd->range_bytes(), 2 * page);
	ck_assert_int_eq(kfd_range_at(pages).is_svm, locks_by_svm());
	ck_assert_ptr_eq(kfd->resolve(1, gpu_address, page), pages + 8);
	ck_assert_int_eq(kfd->resolve(1, pages, page) != NULL, locks_by_svm());
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(pages + 8));
	ck_assert_int_eq(kfd->touches(pages, page), locks_by_svm());
	munmap(pages, page);
	ck_assert_uint_eq(kfd->range_bytes(), locks_by_svm() ? page : 0);
}
END_TEST

START_TEST(access_is_granted_by_the_latest_list)
{
	start_runtime();
	hsa_agent_t gpus[] = { gpu_agent(0), gpu_agent(1) };
	char *memory = pool_allocate(cpu_agent(0), FINE_POOL, 4 * MIB);

	ck_assert_ptr_null(kfd->resolve(0, memory, 64));
	ck_assert_hsa(HSA(hsa_amd_agents_allow_access)(1, &gpus[0], NULL, memory));
	ck_assert_hsa(HSA(hsa_amd_agents_allow_access)(1, &gpus[1], NULL, memory));
	ck_assert_ptr_null(kfd->resolve(0, memory, 64));
	ck_assert_ptr_eq(kfd->resolve(1, memory, 64), memory);
}
END_TEST

START_TEST(an_identical_lock_is_counted)
{
	char *page = map_pages(1);

	setenv("KFD_SVM", "0", 1);
	start_runtime();
	void *gpu_address = lock(page, 8);

	ck_assert_ptr_eq(lock(page, 8), gpu_address);
	ck_assert_uint_eq(kfd->userptrs_at(page), 1);
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(page));
	ck_assert_ptr_eq(kfd->resolve(0, gpu_address, 8), page);
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(page));
	ck_assert_ptr_null(kfd->resolve(0, gpu_address, 8));
}
END_TEST

START_TEST(calls_fail_on_request)
{
	setenv("KFD_SVM", "0", 1);
	setenv("KFD_FAIL", "open:1", 1);
	ck_assert_int_eq(HSA(hsa_init)(), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
	start_runtime();
	kfd->fail_nth(KFD_REGISTER, 2, ENOMEM);
	lock(map_pages(1), 8);
	ck_assert_int_eq(try_locking(map_pages(1), 8), HSA_STATUS_ERROR);
	lock(map_pages(1), 8);
	kfd->fail_from(KFD_MAP, 1, ENOMEM);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(try_locking(map_pages(1), 8), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
	ck_assert_uint_eq(kfd->failures(), 4);
	ck_assert_uint_eq(kfd->range_count(), 2);
}
END_TEST

static void *lock_page(void *page)
{
	return lock(page, 8);
}

START_TEST(a_call_blocks_on_request)
{
	char *page = map_pages(1);

	start_runtime();
	kfd->block(KFD_REGISTER);
	pthread_t thread = start_thread(lock_page, page);

	kfd->wait_until_blocked();
	ck_assert(!kfd->touches(page, 8));
	kfd->unblock();
	ck_assert_ptr_eq(kfd->resolve(0, join_thread(thread), 8), page);
}
END_TEST

START_TEST(a_copy_moves_data_unless_the_gpus_stall)
{
	size_t size = 5 * MIB + 3;
	char *source = map_pages(size / page_size() + 1);
	char *target = map_pages(size / page_size() + 1);

	start_runtime();
	char *vram = pool_allocate(gpu_agent(1), COARSE_POOL, size);
	hsa_signal_t there = new_signal(1);
	hsa_signal_t back = new_signal(1);

	fill_pattern(source, size, 1);
	kfd->stall(true);
	ck_assert_hsa(HSA(hsa_amd_memory_async_copy)(vram, gpu_agent(1), lock(source, size),
						     cpu_agent(0), size, 0, NULL, there));
	ck_assert_hsa(HSA(hsa_amd_memory_async_copy)(lock(target, size), cpu_agent(0), vram,
						     gpu_agent(1), size, 1, &there, back));
	usleep(10000);
	ck_assert(kfd->has_work() && kfd->copied_bytes() == 0);
	kfd->stall(false);
	wait_for_signal(back);
	ck_assert(has_pattern(target, size, 1));
	ck_assert_uint_eq(kfd->copied_bytes(), 2 * size);
}
END_TEST

static void unmap_a_locked_page(void *unused)
{
	char *page = map_pages(1);

	(void)unused;
	setenv("KFD_SVM", "0", 1);
	start_runtime();
	lock(page, 8);
	munmap(page, 1);
}

static void copy_unlocked_memory(void *unused)
{
	char *page = map_pages(1);

	(void)unused;
	start_runtime();
	hsa_signal_t done = new_signal(1);

	HSA(hsa_amd_memory_async_copy)
	(page, cpu_agent(0), page + 8, gpu_agent(0), 8, 0, NULL, done);
	wait_for_signal(done);
}

START_TEST(a_mistake_aborts)
{
	assert_aborts(unmap_a_locked_page, NULL, "while a userptr has");
	assert_aborts(copy_unlocked_memory, NULL, "GPU 0 faulted");
}
END_TEST

static void ask_for_the_version(void *file)
{
	uint32_t version[2];

	ioctl(*(int *)file, _IOR('K', 1, version), version);
}

/* ROCr would keep the call from the driver, so the test makes it. */
START_TEST(a_call_in_a_child_aborts)
{
	int file = open("/dev/kfd", O_RDWR);

	ck_assert_uint_eq(kfd->calls(KFD_OPEN), 1);
	ask_for_the_version(&file);
	assert_aborts(ask_for_the_version, &file, "forked child");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "stand-in");

	require_rocm(ROCR_SONAME);
	tcase_add_test(tests, the_topology_is_as_asked);
	tcase_add_test(tests, the_table_follows_a_lock);
	tcase_add_test(tests, access_is_granted_by_the_latest_list);
	tcase_add_test(tests, an_identical_lock_is_counted);
	tcase_add_test(tests, calls_fail_on_request);
	tcase_add_test(tests, a_call_blocks_on_request);
	tcase_add_test(tests, a_copy_moves_data_unless_the_gpus_stall);
	tcase_add_test(tests, a_mistake_aborts);
	tcase_add_test(tests, a_call_in_a_child_aborts);
}
