/* bare.c - pin memory with no library. */
#include "bare.h"

#include "tool/workloads/harness.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)

struct share {
	pthread_t thread;
	char *start;
	size_t size;
};

static void *fault_in(void *arg)
{
	const struct share *share = arg;
	size_t page = (size_t)getpagesize();

	for (size_t offset = 0; offset < share->size; offset += page)
		((volatile char *)share->start)[offset] = 0;
	return NULL;
}

void *pin_barely(size_t size)
{
	static struct share shares[CPU_SETSIZE];
	cpu_set_t cpus;
	char *memory = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED || sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		give_up("cannot map %zu bytes: %s", size, strerror(errno));
	size_t count = (size_t)CPU_COUNT(&cpus);

	memory += -(uintptr_t)memory % HUGE_PAGE;
	madvise(memory, size, MADV_HUGEPAGE);
	for (size_t i = 0; i < count; i++) {
		shares[i] = (struct share){ .start = memory + i * (size / count),
					    .size = size / count };
		shares[i].thread = start_on_cpu((int)i, fault_in, &shares[i]);
	}
	for (size_t i = 0; i < count; i++)
		pthread_join(shares[i].thread, NULL);
	if (mlock(memory, size) != 0)
		give_up("cannot lock %zu bytes: %s", size, strerror(errno));
	return memory;
}
