/* prefault.c - fault pages in, from several threads when there are many.
 *
 * Invariant: a page lands where it would have, had the caller touched it.  Workers
 * inherit its memory policy, and run only on CPUs of its node that it may use. */
#include "region/prefault.h"

#include "base/kernel.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/wait.h"
#include "target/thread.h"

/* A thread costs as much to start as 1 MiB does to clear, and a few saturate a node's memory. */
#define BYTES_PER_THREAD (PIN_PARALLEL_FROM / 2)
enum { MOST_THREADS = 8, PIECES_PER_THREAD = 16 };

struct job {
	char *base;
	size_t size;
	size_t piece;
	bool is_writing;
	_Atomic size_t next;
	atomic_bool has_failed;
};

/* The program may be using a segment's page meanwhile.  The atomic loses none of its writes. */
static __attribute__((no_sanitize("thread"))) void touch(char *page)
{
	__atomic_fetch_or((volatile char *)page, 0, __ATOMIC_RELAXED);
}

static bool populate(char *base, size_t size, bool is_writing)
{
	int code = size ? pin_sys_advise(base, size,
					 is_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ)
			: 0;

	if (code != EINVAL)
		return code == 0;
	/* Before Linux 5.14. */
	for (char *page = base; page < base + size; page += pin_page_size())
		if (is_writing)
			touch(page);
		else if (!pin_sys_can_read(page))
			return false;
	return true;
}

static void *work(void *arg)
{
	struct job *job = arg;

	for (size_t start; (start = pin_add(&job->next, job->piece)) < job->size;)
		if (!populate(job->base + start, pin_min(job->piece, job->size - start),
			      job->is_writing))
			pin_store(&job->has_failed, true);
	return NULL;
}

/* Our own CPU is left out: the scheduler is slow to move a new thread off it. */
static size_t find_other_cpus(cpu_set_t *cpus)
{
	int own = sched_getcpu();

	if (own < 0 || sched_getaffinity(0, sizeof(*cpus), cpus) != 0)
		return 0;
	pin_keep_cpus_of(pin_sys_current_node(), cpus);
	CPU_CLR(own, cpus);
	return (size_t)CPU_COUNT(cpus);
}

static void work_with(struct job *job, size_t wanted, const cpu_set_t *cpus)
{
	pthread_t workers[MOST_THREADS];
	size_t started = 0;
	PIN_UNCANCELLABLE;

	while (started < wanted && pin_start_thread(&workers[started], cpus, work, job))
		started++;
	work(job);
	while (started > 0)
		pthread_join(workers[--started], NULL);
}

bool pin_prefault(char *base, size_t size, size_t unit, bool is_writing)
{
	size_t threads =
		pin_settings()->threads ? pin_min(size / BYTES_PER_THREAD, MOST_THREADS) : 1;
	cpu_set_t cpus;

	if (threads > 1)
		threads = pin_min(threads, find_other_cpus(&cpus) + 1);
	if (threads <= 1)
		return populate(base, size, is_writing);
	size_t piece = pin_round_up(size / (threads * PIECES_PER_THREAD),
				    pin_max(unit, pin_huge_page_size()));
	struct job job = { .base = base, .size = size, .piece = piece, .is_writing = is_writing };

	work_with(&job, threads - 1, &cpus);
	return !pin_load(&job.has_failed);
}
