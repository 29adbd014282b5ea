/* differential.c - a random offloading program that knows nothing of pinalloc.
 *
 * Its argument is the seed.  Threads allocate, map, update, copy and free buffers on every device,
 * with pauses in between.  Each buffer has a model of both its copies, against which the data is
 * checked.  It prints a sum of all that it has read, its locks, and the copies that were staged. */
#include "meter.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { THREADS = 3, BUFFERS = 6, PHASES = 4, STEPS = 120, UNMAPPED = -1, MOST_WORDS = 3 << 16 };

/* The last two are LLVM's. */
enum source { MALLOC, PINNED, ALIGNED, CHAINED, HOST_ALLOCATOR, HOST_ROUTINE };

#ifdef KMP_VERSION_MAJOR
void *llvm_omp_target_alloc_host(size_t size, int device);
void llvm_omp_target_free_host(void *block, int device);
enum { SOURCES = HOST_ROUTINE + 1 };
#else
enum { SOURCES = HOST_ALLOCATOR };
#endif

struct buffer {
	uint64_t *words;
	size_t count;
	enum source source;
	int device; /* that it is mapped on */
	uint64_t on_host[MOST_WORDS];
	uint64_t on_device[MOST_WORDS];
};

static struct worker {
	uint64_t seed;
	uint64_t sum;
	long copies;
	int home; /* its default device */
	struct buffer buffers[BUFFERS];
} workers[THREADS];

static omp_allocator_handle_t allocators[HOST_ROUTINE];

/* LLVM 19 frees host memory before it forgets it, so nothing else may happen meanwhile. */
static pthread_rwlock_t stepping = PTHREAD_RWLOCK_INITIALIZER;

static uint64_t draw(struct worker *worker, uint64_t limit)
{
	worker->seed = worker->seed * UINT64_C(6364136223846793005) + 1442695040888963407;
	return (worker->seed >> 24) % limit;
}

static void check(struct worker *worker, const struct buffer *buffer)
{
	REQUIRE(memcmp(buffer->words, buffer->on_host, buffer->count * 8) == 0);
	worker->sum = worker->sum * 31 + buffer->words[draw(worker, buffer->count)];
}

static void scribble(struct worker *worker, struct buffer *buffer)
{
	uint64_t first = draw(worker, UINT32_MAX);

	for (size_t i = 0; i < buffer->count; i++)
		buffer->words[i] = buffer->on_host[i] = first + i;
}

static void obtain(struct worker *worker, struct buffer *buffer)
{
	size_t most = MOST_WORDS >> 2 * draw(worker, 8);

	buffer->count = most - draw(worker, most / 2);
	buffer->source = (enum source)draw(worker, SOURCES);
	buffer->device = UNMAPPED;
	if (buffer->source == MALLOC)
		buffer->words = malloc(buffer->count * 8);
#ifdef KMP_VERSION_MAJOR
	else if (buffer->source == HOST_ROUTINE)
		buffer->words = llvm_omp_target_alloc_host(buffer->count * 8, worker->home);
#endif
	else
		buffer->words = omp_alloc(buffer->count * 8, allocators[buffer->source]);
	REQUIRE(buffer->words);
	note_buffer((int)((worker - workers) * BUFFERS + (buffer - worker->buffers)), buffer->words,
		    buffer->count * 8);
	scribble(worker, buffer);
}

static void release(struct worker *worker, struct buffer *buffer)
{
	note_buffer((int)((worker - workers) * BUFFERS + (buffer - worker->buffers)), NULL, 0);
	if (buffer->source == MALLOC)
		free(buffer->words);
#ifdef KMP_VERSION_MAJOR
	else if (buffer->source == HOST_ROUTINE)
		llvm_omp_target_free_host(buffer->words, worker->home);
#endif
	else
		omp_free(buffer->words, allocators[buffer->source]);
	buffer->words = NULL;
}

static void map(struct worker *worker, struct buffer *buffer)
{
	uint64_t *words = buffer->words;
	size_t count = buffer->count;

	buffer->device = (int)draw(worker, (uint64_t)omp_get_num_devices());
#pragma omp target enter data map(to : words [0:count]) device(buffer->device)
	memcpy(buffer->on_device, buffer->on_host, count * 8);
	worker->copies++;
	scribble(worker, buffer);
}

static void unmap(struct worker *worker, struct buffer *buffer)
{
	/* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the directive reads it. */
	uint64_t *words = buffer->words;
	size_t count = buffer->count;

#pragma omp target exit data map(from : words [0:count]) device(buffer->device)
	memcpy(buffer->on_host, buffer->on_device, count * 8);
	buffer->device = UNMAPPED;
	worker->copies++;
}

static void update(struct worker *worker, struct buffer *buffer)
{
	/* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the directives read it. */
	uint64_t *words = buffer->words;
	size_t first = draw(worker, buffer->count);
	size_t count = 1 + draw(worker, buffer->count - first);

	if (draw(worker, 2)) {
#pragma omp target update to(words [first:count]) device(buffer->device)
		memcpy(buffer->on_device + first, buffer->on_host + first, count * 8);
		scribble(worker, buffer);
	} else {
#pragma omp target update from(words [first:count]) device(buffer->device)
		memcpy(buffer->on_host + first, buffer->on_device + first, count * 8);
	}
	worker->copies++;
#ifdef RUNS_KERNELS
#pragma omp target map(alloc : words [first:count]) device(buffer->device)
	for (size_t i = first; i < first + count; i++)
		words[i] *= 3;
	for (size_t i = first; i < first + count; i++)
		buffer->on_device[i] *= 3;
#endif
}

/* The second half goes to a device, and comes back as the first. */
static void shift(struct worker *worker, struct buffer *buffer)
{
	int device = (int)draw(worker, (uint64_t)omp_get_num_devices());
	int host = omp_get_initial_device();
	size_t bytes = buffer->count / 2 * 8;
	void *there = omp_target_alloc(bytes, device);

	REQUIRE(there &&
		omp_target_memcpy(there, buffer->words, bytes, 0, bytes, device, host) == 0);
	REQUIRE(omp_target_memcpy(buffer->words, there, bytes, 0, 0, host, device) == 0);
	memcpy(buffer->on_host, (char *)buffer->on_host + bytes, bytes);
	omp_target_free(there, device);
	worker->copies += 2;
}

static void take_step(struct worker *worker)
{
	struct buffer *buffer = &worker->buffers[draw(worker, BUFFERS)];
	uint64_t choice = draw(worker, 4);
	bool may_free_host_memory = buffer->words && buffer->source >= HOST_ALLOCATOR && choice > 1;

	(may_free_host_memory ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&stepping);
	if (!buffer->words)
		obtain(worker, buffer);
	else if (choice == 0)
		shift(worker, buffer);
	else if (buffer->device != UNMAPPED)
		(choice == 1 ? update : unmap)(worker, buffer);
	else
		(choice == 1 ? map : release)(worker, buffer);
	if (buffer->words)
		check(worker, buffer);
	pthread_rwlock_unlock(&stepping);
}

static void work(struct worker *worker, bool frees_all)
{
	omp_set_default_device(worker->home);
	for (int step = 0; step < STEPS; step++)
		take_step(worker);
	pthread_rwlock_wrlock(&stepping);
	for (struct buffer *buffer = worker->buffers; buffer < worker->buffers + BUFFERS;
	     buffer++) {
		if (buffer->words && buffer->device != UNMAPPED)
			unmap(worker, buffer);
		if (buffer->words)
			check(worker, buffer);
		if (buffer->words && frees_all)
			release(worker, buffer);
	}
	pthread_rwlock_unlock(&stepping);
}

/* Apart, as clang asks for the thread's number once in a function, and a hard pause ends that. */
static __attribute__((noinline)) void run_phase(bool frees_all)
{
#pragma omp parallel for num_threads(THREADS) schedule(static, 1)
	for (int i = 0; i < THREADS; i++)
		work(&workers[i], frees_all);
}

/* A runtime may refuse the trait pinned, and the null handle then stands for its default. */
static void make_allocators(void)
{
	omp_alloctrait_t chain[] = { { omp_atk_pool_size, 1 },
				     { omp_atk_fallback, omp_atv_allocator_fb },
				     { omp_atk_fb_data, omp_default_mem_alloc } };

	allocators[PINNED] = new_pinned(0, 0);
	allocators[ALIGNED] = new_pinned(omp_atk_alignment, 512);
	chain[2].value = allocators[PINNED] ?: omp_default_mem_alloc;
	allocators[CHAINED] = omp_init_allocator(omp_default_mem_space, 3, chain);
#ifdef KMP_VERSION_MAJOR
	allocators[HOST_ALLOCATOR] = llvm_omp_target_host_mem_alloc;
#endif
}

int main(int argc, char **argv)
{
	uint64_t sum = 0;
	long copies = 0;

	REQUIRE(argc == 2 && omp_get_num_devices() > 0);
	for (int i = 0; i < THREADS; i++) {
		workers[i].seed = strtoull(argv[1], NULL, 10) * THREADS + (uint64_t)i;
		workers[i].home = i % omp_get_num_devices();
	}
	start_meter();
	make_allocators();
	for (int phase = 0; phase < PHASES; phase++) {
		bool is_hard = draw(workers, 2); /* libomp's own blocks do not outlive that */

		run_phase(is_hard || phase == PHASES - 1);
		omp_pause_resource_all(is_hard ? omp_pause_hard : omp_pause_soft);
	}
	for (int i = 0; i < THREADS; i++) {
		sum += workers[i].sum;
		copies += workers[i].copies;
	}
	printf("%ju %ld %ld\n", (uintmax_t)sum, read_meter().locks, copies - read_meter().direct);
	return 0;
}
