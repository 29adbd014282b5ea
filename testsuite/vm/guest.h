/* guest.h - the machine that run.sh boots, and the means to confine a test in it.
 *
 *   node  CPUs  memory   nearest other node
 *   0     0     448 MiB  2
 *   1     1     none     2
 *   2     2, 3  384 MiB  1, then 0
 *   3     none  192 MiB  2 */
#ifndef TEST_VM_GUEST_H
#define TEST_VM_GUEST_H

#include "support/helpers.h"

#define PRELOAD_FILE "/bin/libpinalloc-preload.so"

enum { NODE_COUNT = 4, MEMORYLESS_NODE = 1, CPULESS_NODE = 3 };

/* These suites change the machine's settings, so anywhere else this ends the program. */
void require_guest(void);
bool has_cgroup1(void);

void write_file(const char *folder, const char *name, const char *text);

/* The number after `key` in a file of "key number" lines. */
size_t read_counter(const char *folder, const char *name, const char *key);

/* The folder of the memory controller's root group. */
const char *root_group(void);

/* Makes a group and one below it, both unlimited, and moves this process to the lower one. */
struct groups {
	char parent[64];
	char own[80];
};

void enter_new_group(struct groups *groups);
void limit_group(const char *group, const char *size);

/* Where a page that is in memory lies, and a move of this thread. */
int node_of(const void *address);
void run_on_cpus(int first, int last);

/* Touched, private, pageable memory that pinalloc knows nothing about. */
char *occupy(size_t size);

#endif
