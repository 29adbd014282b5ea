/* guest.c - the means to confine a test in the guest. */
#include "guest.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void require_guest(void)
{
	if (!getenv("PIN_VM_STAGE"))
		skip_program("this program runs in the guest of `make check-vm`");
}

bool has_cgroup1(void)
{
	return access("/sys/fs/cgroup/memory", F_OK) == 0;
}

static FILE *open_in(const char *folder, const char *name, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	FILE *file = fopen(path, mode);

	ck_assert_msg(file, "%s: error %d", path, errno);
	return file;
}

void write_file(const char *folder, const char *name, const char *text)
{
	FILE *file = open_in(folder, name, "w");

	fputs(text, file);
	ck_assert_msg(fclose(file) == 0, "%s/%s refused \"%s\"", folder, name, text);
}

size_t read_counter(const char *folder, const char *name, const char *key)
{
	FILE *file = open_in(folder, name, "r");
	size_t length = strlen(key);
	char line[256];
	bool found = false;

	while (!found && fgets(line, sizeof(line), file))
		found = strncmp(line, key, length) == 0 && line[length] == ' ';
	fclose(file);
	ck_assert_msg(found, "%s/%s has no %s", folder, name, key);
	return strtoull(line + length, NULL, 10);
}

const char *root_group(void)
{
	return has_cgroup1() ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
}

void enter_new_group(struct groups *groups)
{
	char parent[sizeof(groups->parent)];

	snprintf(parent, sizeof(parent), "%s/job %d", root_group(), getpid());
	snprintf(groups->own, sizeof(groups->own), "%s/step", parent);
	memcpy(groups->parent, parent, sizeof(parent));
	ck_assert_int_eq(mkdir(groups->parent, S_IRWXU), 0);
	if (!has_cgroup1())
		write_file(groups->parent, "cgroup.subtree_control", "+memory +cpuset");
	ck_assert_int_eq(mkdir(groups->own, S_IRWXU), 0);
	write_file(groups->own, "cgroup.procs", "0");
}

void limit_group(const char *group, const char *size)
{
	write_file(group, has_cgroup1() ? "memory.limit_in_bytes" : "memory.max", size);
}

char *occupy(size_t size)
{
	size_t step = page_size();
	char *pages = map_pages(size / step);

	for (size_t at = 0; at < size; at += step)
		pages[at] = 1;
	return pages;
}

int node_of(const void *address)
{
	int node = -1;

	ck_require(syscall(SYS_move_pages, 0L, 1L, &address, NULL, &node, 0L) == 0 && node >= 0,
		   "%p has no page: status %d", address, node);
	return node;
}

void run_on_cpus(int first, int last)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (int cpu = first; cpu <= last; cpu++)
		CPU_SET(cpu, &cpus);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
}
