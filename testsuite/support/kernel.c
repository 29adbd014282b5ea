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

static bool has_key(const char *line, const char *key)
{
	return strncmp(line, key, strlen(key)) == 0 && line[strlen(key)] == ':';
}

static size_t bytes_after_key(const char *line)
{
	return strtoull(strchr(line, ':') + 1, NULL, 10) * KIB;
}

struct mapping {
	uintptr_t start;
	uintptr_t end;
	size_t resident;
	bool is_locked;
};

static FILE *open_smaps(void)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");

	ck_assert_ptr_nonnull(smaps);
	return smaps;
}

/* Closes the file after its last mapping. */
static bool next_mapping(FILE *smaps, struct mapping *mapping)
{
	char line[512];

	while (fgets(line, sizeof(line), smaps)) {
		char *rest;
		uintptr_t number = strtoull(line, &rest, 16);

		if (*rest == '-') {
			*mapping =
				(struct mapping){ number, strtoull(rest + 1, NULL, 16), 0, false };
		} else if (has_key(line, "Rss")) {
			mapping->resident = bytes_after_key(line);
		} else if (has_key(line, "VmFlags")) {
			mapping->is_locked = strstr(line, " lo");
			return true;
		}
	}
	fclose(smaps);
	return false;
}

static size_t locked_mappings_bytes(void)
{
	struct mapping mapping = { 0 };
	size_t bytes = 0;

	for (FILE *smaps = open_smaps(); next_mapping(smaps, &mapping);)
		bytes += mapping.is_locked ? mapping.end - mapping.start : 0;
	return bytes;
}

size_t status_bytes(const char *field)
{
	FILE *status = fopen("/proc/self/status", "r");
	struct rusage usage;
	char line[256];

	ck_assert_ptr_nonnull(status);
	while (fgets(line, sizeof(line), status)) {
		if (has_key(line, field)) {
			fclose(status);
			return bytes_after_key(line);
		}
	}
	fclose(status);

	/* gVisor leaves these two out, but knows them. */
	if (strcmp(field, "VmLck") == 0)
		return locked_mappings_bytes();
	ck_assert_msg(strcmp(field, "VmHWM") == 0, "/proc/self/status has no %s", field);
	ck_assert(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss > 0);
	return (size_t)usage.ru_maxrss * KIB;
}

bool kernel_has_locked(const void *address, size_t size)
{
	uintptr_t locked_until = (uintptr_t)address;
	struct mapping mapping = { 0 };

	for (FILE *smaps = open_smaps(); next_mapping(smaps, &mapping);)
		if (mapping.is_locked && mapping.start <= locked_until &&
		    locked_until < mapping.end)
			locked_until = mapping.end;
	return locked_until >= (uintptr_t)address + size;
}

/* gVisor calls every page resident, even one that cannot be touched. */
static bool mincore_is_truthful(void)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char flags = 0;

	ck_assert_ptr_ne(page, MAP_FAILED);
	mincore(page, 1, &flags); /* qemu-user refuses such a page */
	munmap(page, 1);
	return !(flags & 1);
}

/* smaps counts whole mappings, so other advice makes the range into mappings of its own.  The
 * malloc replacement must not see that advice, or it would renew the pages when the block is freed.
 */
static size_t resident_by_smaps(char *start, size_t size)
{
	struct mapping mapping = { 0 };
	size_t bytes = 0;

	ck_assert_int_eq(syscall(SYS_madvise, start, size, MADV_DONTFORK), 0);
	for (FILE *smaps = open_smaps(); next_mapping(smaps, &mapping);)
		if (mapping.start >= (uintptr_t)start && mapping.end <= (uintptr_t)start + size)
			bytes += mapping.resident;
	ck_assert_int_eq(syscall(SYS_madvise, start, size, MADV_DOFORK), 0);
	return bytes;
}

size_t resident_pages(const void *address, size_t size)
{
	size_t offset = (uintptr_t)address % page_size();
	size_t pages = (offset + size + page_size() - 1) / page_size();
	char *start = (char *)address - offset;
	size_t resident = 0;

	if (!mincore_is_truthful())
		return resident_by_smaps(start, pages * page_size()) / page_size();

	unsigned char *flags = malloc(pages);

	ck_assert_ptr_nonnull(flags);
	ck_assert_int_eq(mincore(start, offset + size, flags), 0);
	for (size_t i = 0; i < pages; i++)
		resident += flags[i] & 1;
	free(flags);
	return resident;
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
