/* machine.c - the wrappers that pretend, and a libnuma of two nodes. */
#include "machine.h"

#include "base/kernel.h"
#include "base/wait.h"
#include "inject.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <numa.h>
#pragma GCC visibility pop

enum { MOST_FILES = 8 };

struct machine machine;

static struct {
	const char *path;
	char stand_in[32];
} files[MOST_FILES];
static int file_count;

void pretend_file(const char *path, const char *text)
{
	/* Clear of those that the library closes in its copy of a full table. */
	int low = memfd_create("pretended", 0);
	int file = fcntl(low, F_DUPFD, 16);

	close(low);
	ck_assert(file >= 0 && file_count < MOST_FILES && dprintf(file, "%s\n", text) > 0);
	files[file_count].path = path;
	snprintf(files[file_count++].stand_in, sizeof(files->stand_in), "/proc/self/fd/%d", file);
}

void pretend_two_nodes(void)
{
	pretend_file("/sys/devices/system/node/online", "0-1");
	pretend_file("/sys/devices/system/node/has_normal_memory", "0-1");
}

static const char *redirect(const char *path)
{
	for (int i = file_count; i-- > 0;)
		if (strcmp(path, files[i].path) == 0)
			return files[i].stand_in;
	return path;
}

WRAPPER(int, pin_open, (const char *path, int flags))
{
	return __real_pin_open(redirect(path), flags);
}

WRAPPER(bool, pin_read_sum, (const char *path, const char *const keys[], size_t *sum))
{
	return __real_pin_read_sum(redirect(path), keys, sum);
}

WRAPPER(int, pin_sys_bind, (void *base, size_t size, const struct pin_policy *policy))
{
	(void)base;
	(void)size;
	machine.bound_nodes |= policy->nodes.bits[0];
	return machine.bind_error;
}

WRAPPER(int, pin_sys_set_policy, (const struct pin_policy *policy))
{
	(void)policy;
	return machine.bind_error;
}

WRAPPER(int, pin_sys_get_policy, (struct pin_policy * policy))
{
	*policy = (struct pin_policy){ 0 };
	return 0;
}

WRAPPER(int, pin_sys_node_of, (const void *address))
{
	(void)address;
	return 0;
}

WRAPPER(bool, pin_wait_while, (_Atomic uint32_t *word, uint32_t value, uint64_t deadline))
{
	bool runs_out = machine.is_impatient && deadline != PIN_FOREVER;

	return __real_pin_wait_while(word, value, runs_out ? 0 : deadline);
}

WRAPPER(unsigned long, getauxval, (unsigned long type))
{
	return type == AT_SECURE ? machine.is_setuid : __real_getauxval(type);
}

/* The program itself is the libnuma. */
WRAPPER(void *, dlopen, (const char *name, int flags))
{
	if (name && strcmp(name, "libnuma.so.1") == 0)
		name = machine.lacks_libnuma ? TEST_BUILD_DIR "/absent/libnuma.so.1" : NULL;
	return __real_dlopen(name, flags);
}

static struct bitmask full_mask;
struct bitmask *numa_nodes_ptr = &full_mask;
struct bitmask *numa_all_nodes_ptr = &full_mask;

int numa_max_node(void)
{
	return 1;
}

long long numa_node_size64(int node, long long *free_bytes)
{
	(void)node;
	if (free_bytes)
		*free_bytes = 0;
	return machine.has_empty_nodes ? 0 : (long long)GIB;
}

int numa_distance(int from, int to)
{
	return from == to ? 10 : 20;
}

int numa_node_to_cpus(int node, struct bitmask *cpus)
{
	(void)node;
	(void)cpus;
	return 0;
}

struct bitmask *numa_allocate_cpumask(void)
{
	return &full_mask;
}

int numa_bitmask_isbitset(const struct bitmask *mask, unsigned int bit)
{
	(void)bit;
	return mask == &full_mask;
}

void numa_bitmask_free(struct bitmask *mask)
{
	(void)mask;
}
