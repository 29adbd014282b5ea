/* kernel.c - judge pinning from the kernel's side. */
#include "support.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

size_t status_bytes(const char *field)
{
	FILE *status = fopen("/proc/self/status", "r");
	size_t length = strlen(field);
	char line[256];

	ck_assert_ptr_nonnull(status);
	while (fgets(line, sizeof(line), status)) {
		if (strncmp(line, field, length) == 0 && line[length] == ':') {
			fclose(status);
			return strtoull(line + length + 1, NULL, 10) * KIB;
		}
	}
	fclose(status);
	ck_abort_msg("/proc/self/status has no %s", field);
	return 0;
}

bool kernel_has_locked(const void *address, size_t size)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	uintptr_t locked_until = (uintptr_t)address;
	uintptr_t start = 0;
	uintptr_t end = 0;
	char line[512];

	ck_assert_ptr_nonnull(smaps);
	while (fgets(line, sizeof(line), smaps)) {
		char *rest;
		uintptr_t number = strtoull(line, &rest, 16);

		if (*rest == '-') {
			start = number;
			end = strtoull(rest + 1, NULL, 16);
		} else if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0 &&
			   strstr(line, " lo") && start <= locked_until && locked_until < end) {
			locked_until = end;
		}
	}
	fclose(smaps);
	return locked_until >= (uintptr_t)address + size;
}

bool is_mapped(const void *address)
{
	const char *page = (const char *)address - (uintptr_t)address % page_size();

	return syscall(SYS_msync, page, 1, MS_ASYNC) == 0;
}

bool can_lock(size_t bytes, const char *what)
{
	void *probe = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* Sanitizers turn the library's mlock into a no-op. */
	bool locked = probe != MAP_FAILED && syscall(SYS_mlock, probe, bytes) == 0;

	if (probe != MAP_FAILED)
		munmap(probe, bytes);
	if (!locked)
		printf("skipped: %s: needs a memlock limit of %zu KiB\n", what, bytes / KIB);
	return locked;
}

void limit_memlock(size_t bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct rlimit limit;

	ck_assert_int_eq(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
	limit.rlim_cur = bytes;
	if (limit.rlim_max < bytes)
		limit.rlim_max = bytes;
	ck_assert_int_eq(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	ck_assert_int_eq(syscall(SYS_capget, &header, sets), 0);
	sets[0].effective &= ~(1U << CAP_IPC_LOCK);
	ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
}
