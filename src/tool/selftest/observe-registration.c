/* observe-registration.c - what cuMemHostRegister takes, and what becomes of a registration. */
#include "tool/selftest/observe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SIZE (256 * PIN_KIB)

static void try_to_register(void *memory, size_t size)
{
	open_cuda();

	CUresult result = GPU_TRY(cuMemHostRegister_v2, memory, size, PORTABLE_AND_MAPPED);

	answer_with_result("cuMemHostRegister_v2", result);
	if (result == CUDA_SUCCESS)
		GPU_CALL(cuMemHostUnregister, memory);
}

static void try_mapping(size_t size, int flags, int file)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);

	if (memory == MAP_FAILED) {
		conclude(plan->current, SKIPPED, "there is no such memory here: mmap: %s",
			 strerror(errno));
		return;
	}
	try_to_register(memset(memory, 1, size), size);
	munmap(memory, size);
}

static void try_file(int file)
{
	int error = file < 0 ? errno : posix_fallocate(file, 0, SIZE);

	if (error)
		conclude(plan->current, SKIPPED, "cannot make such a file: %s", strerror(error));
	else
		try_mapping(SIZE, MAP_SHARED, file);
	if (file >= 0)
		close(file);
}

static void anonymous(void)
{
	try_mapping(SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void tmpfs(void)
{
	try_file(memfd_create("selftest", MFD_CLOEXEC));
}

/* Through a file, since gVisor takes MAP_HUGETLB and gives ordinary pages. */
static void hugetlb(void)
{
	int file = memfd_create("selftest", MFD_CLOEXEC | MFD_HUGETLB);
	struct statfs system;

	if (file < 0 || fstatfs(file, &system) != 0 || ftruncate(file, system.f_bsize) != 0)
		conclude(plan->current, SKIPPED, "there is no such memory here: %s",
			 strerror(errno));
	else
		try_mapping((size_t)system.f_bsize, MAP_SHARED, file);
	if (file >= 0)
		close(file);
}

/* The file never has a name, so none can be left behind. */
static void disk_file(void)
{
	const char *const folders[] = { getenv("TMPDIR") ?: "/tmp", "/var/tmp", "." };
	struct statfs system;

	for (size_t i = 0; i < PIN_COUNT_OF(folders); i++) {
		if (statfs(folders[i], &system) != 0 || system.f_type == TMPFS_MAGIC ||
		    system.f_type == RAMFS_MAGIC)
			continue;
		int file = open(folders[i], O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

		if (file >= 0) {
			try_file(file);
			return;
		}
	}
	conclude(plan->current, SKIPPED, "no folder on a disk takes a temporary file");
}

static void interior_device_pointer(void)
{
	enum { OFFSET = 70000 };
	CUdeviceptr base = 0;
	CUdeviceptr inside = 0;

	open_cuda();
	char *memory = map_and_register(SIZE);

	GPU_CALL(cuMemHostGetDevicePointer_v2, &base, memory, 0);

	CUresult result = GPU_TRY(cuMemHostGetDevicePointer_v2, &inside, memory + OFFSET, 0);

	if (result != CUDA_SUCCESS)
		answer_with_result("cuMemHostGetDevicePointer_v2", result);
	else
		answer(inside - base == OFFSET ? "offset-kept" : "offset-lost",
		       "%d bytes in gave %lld bytes in, at %s host's address", OFFSET,
		       (long long)(inside - base),
		       base == (uintptr_t)memory ? "the" : "other than the");
	GPU_CALL(cuMemHostUnregister, memory);
}

static unsigned long long id_of_registration(char *memory)
{
	GPU_CALL(cuMemHostRegister_v2, memory, SIZE, PORTABLE_AND_MAPPED);

	unsigned long long id = pointer_attribute(memory, CU_POINTER_ATTRIBUTE_BUFFER_ID);

	GPU_CALL(cuMemHostUnregister, memory);
	return id;
}

static void registration_id(void)
{
	open_cuda();
	need_registering();

	char *memory = map_private(SIZE);
	unsigned long long first = id_of_registration(memory);
	unsigned long long second = id_of_registration(memory);

	answer(first != second ? "unique"
	       : first         ? "reused"
			       : "none",
	       "registering one range twice gave buffer ids %llu and %llu", first, second);
}

/* One mmap unmaps the pages and reuses the address, so nothing else can take it in between. */
static void unmap_while_registered(void)
{
	char seen = 0;

	open_cuda();
	char *memory = memset(map_and_register(SIZE), 'o', SIZE);

	if (mmap(memory, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) == MAP_FAILED)
		give_up("mmap failed: %s", strerror(errno));
	memset(memory, 'n', SIZE);
	if (ask_cuda(memory, SIZE) == NOT_PINNED) {
		answer("forgotten", "the driver no longer knows the address");
		return;
	}
	cuda_driver.send(memory, SIZE);
	cuda_driver.finish();
	cuda_driver.fetch_now(&seen, 1);
	answer("stale", "the address stays registered, and a copy reads the %s pages",
	       seen == 'n' ? "new" : "old");
	GPU_CALL(cuMemHostUnregister, memory);
}

static void over_fork(void)
{
	open_cuda();
	answer_with_childs_view(map_and_register(SIZE));
}

/* The child shares the pages until the parent has written. */
static void after_fork(void)
{
	char seen = 0;

	open_cuda();
	char *memory = memset(map_and_register(SIZE), 'o', SIZE);
	pid_t child = fork_child();

	if (child == 0)
		_exit(pause());
	memset(memory, 'n', SIZE);
	kill(child, SIGKILL);
	await_child(child);
	cuda_driver.send(memory, SIZE);
	cuda_driver.finish();
	cuda_driver.fetch_now(&seen, 1);
	answer(seen == 'n' ? "current" : "stale", "a copy reads what the parent wrote %s the fork",
	       seen == 'n' ? "after" : "before");
	GPU_CALL(cuMemHostUnregister, memory);
}

static void hsa_memory(void)
{
	if (!hsa_driver.allocate)
		skip("%s", hsa_driver.why_not);
	hsa_driver.open();
	try_to_register(hsa_driver.allocate(), LARGEST_COPY);
}

static void locked_by_hsa(void)
{
	open_cuda();

	int error = pin_register(host_alloc(SIZE), SIZE);

	answer(error ? "refused" : "accepted", "%s",
	       error ? pin_last_error() : "the hsa plugin locked memory from cuMemHostAlloc");
}

const struct probe registration_observations[] = {
	{ "register-anonymous", anonymous, OBSERVES, NULL },
	{ "register-tmpfs", tmpfs, OBSERVES, NULL },
	{ "register-hugetlb", hugetlb, OBSERVES, NULL },
	{ "register-disk-file", disk_file, OBSERVES, NULL },
	{ "registration-id", registration_id, OBSERVES, NULL },
	{ "interior-device-pointer", interior_device_pointer, OBSERVES, NULL },
	{ "unmap-while-registered", unmap_while_registered, OBSERVES, NULL },
	{ "register-over-fork", over_fork, OBSERVES, NULL },
	{ "register-after-fork", after_fork, OBSERVES, NULL },
	{ "register-hsa-memory", hsa_memory, OBSERVES | INVOLVES_HSA, NULL },
	{ "hsa-locks-cuda-memory", locked_by_hsa, OBSERVES | INVOLVES_HSA, NULL },
	{ 0 },
};
