/* client.c - a program that is linked to the fake driver.  Its argument names a scenario, which the
 * fake's own view must bear out. */
#include "fakes/cuda-api.h"
#include "fakes/cuda-control.h"

#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

CUDA_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_MORE_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_VERSIONED_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUresult cuMemcpy2DAsync_v2(const struct cuda_copy_2d *copy, CUstream stream);
CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
			       struct cuda_copy_attributes *attributes, size_t *firsts, size_t sets,
			       CUstream stream);
CUresult cuMemcpy3DBatchAsync_v2(size_t count, struct cuda_batch_3d *copies, uint64_t flags,
				 CUstream stream);
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
				     struct cuda_copy_attributes *attributes, CUstream stream);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream);

#define MIB ((size_t)1 << 20)
#define SIZE (4 * MIB)
#define MUST(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))
#define CU(call) MUST((call) == CUDA_SUCCESS)

static const struct fake_control *fake;
static const struct fake_cuda_control *control;
static CUcontext context;
static CUstream stream;
static CUdeviceptr device;

static __attribute__((noreturn)) void give_up(int line, const char *condition)
{
	printf("line %d: %s\n", line, condition);
	exit(1);
}

static void open_context(void)
{
	CU(cuCtxCreate_v2(&context, 0, 0));
	CU(cuStreamCreate(&stream, 0));
	CU(cuMemAlloc_v2(&device, SIZE));
}

static char *filled(size_t size, int value)
{
	char *block = malloc(size);

	MUST(block);
	return memset(block, value, size);
}

static char *copied(int times)
{
	char *block = filled(SIZE, 1);

	while (times-- > 0)
		CU(cuMemcpyHtoD_v2(device, block, SIZE));
	return block;
}

static bool is_all(const char *memory, size_t size, int value)
{
	return memory[0] == value && memcmp(memory, memory + 1, size - 1) == 0;
}

static bool device_has(int value)
{
	static char seen[SIZE];

	CU(cuCtxSynchronize());
	CU(cuMemcpyDtoH_v2(seen, device, SIZE));
	return is_all(seen, SIZE, value);
}

static size_t resident_pages(char *start, size_t size)
{
	size_t count = size / (size_t)getpagesize();
	unsigned char *flags = (unsigned char *)filled(count, 0);
	size_t resident = 0;

	MUST(mincore(start, size, flags) == 0);
	while (count-- > 0)
		resident += flags[count] & 1;
	free(flags);
	return resident;
}

static void await_no_range(void)
{
	for (int tries = 0; fake->range_count() > 0; tries++) {
		MUST(tries < 2000);
		usleep(5000);
	}
}

static void second_copy_is_direct(void)
{
	char *block = copied(1);

	MUST(!fake->touches(block, SIZE));
	CU(cuMemcpyHtoDAsync_v2(device, block, SIZE, stream));
	MUST(fake->covers(block, SIZE) && control->copies(true) == 1 &&
	     control->context_depth() == 1);
	MUST(control->contexts_started() == 1);
	memset(block, 2, SIZE);
	MUST(device_has(1));
}

static void next_block_finds_it_registered(void)
{
	for (int round = 0; round < 20; round++)
		free(copied(1));
	MUST(fake->calls("cuMemHostRegister_v2") == 1 && control->copies(true) == 19);
	char *smaller = calloc(1, SIZE - MIB);

	MUST(fake->covers(smaller, SIZE - MIB) && is_all(smaller, SIZE - MIB, 0));
	free(smaller);
}

static void sparse_stays_sparse(void)
{
	char *block = calloc(1, 64 * MIB);

	MUST(block && resident_pages(block, 64 * MIB) == 0);
	for (int round = 0; round < 40; round++)
		CU(cuMemcpyDtoH_v2(block, device, SIZE));
	MUST(resident_pages(block, 64 * MIB) <= 2 * SIZE / (size_t)getpagesize());
	free(block);
	MUST(msync(block, 64 * MIB, MS_ASYNC) != 0); /* NOLINT(clang-analyzer-unix.Malloc) */
}

static void stalled(void)
{
	static char seed[64];

	control->pause_stream(stream, true);
	CU(cuMemcpyHtoDAsync_v2(device, seed, sizeof(seed), stream));
}

static void staging(void)
{
	char *block = copied(2);

	for (int round = 1; round <= 4; round++) {
		stalled();
		CU(cuMemcpyHtoDAsync_v2(device, memset(block, round, SIZE), SIZE, stream));
		memset(block, 9, SIZE);
		control->pause_stream(stream, false);
		MUST(device_has(round));
	}
	MUST(fake->calls("cuMemHostAlloc") == 0 && control->live_events() == 0);
	free(block);
}

static void discarding_keeps_the_pages(void)
{
	char *block = copied(2);

	MUST(madvise(block, SIZE, MADV_DONTNEED) == 0 && is_all(block, SIZE, 0));
	MUST(resident_pages(block, SIZE) == SIZE / (size_t)getpagesize());
	block = realloc(memset(block, 3, SIZE), 3 * SIZE);
	fake->audit();
	CU(cuMemcpyHtoD_v2(device, block, SIZE));
	MUST(device_has(3));
	free(block);
}

static void replaced_pages_are_copied(void)
{
	for (int is_shared = 0; is_shared < 2; is_shared++) {
		char *block = copied(2);
		int id = is_shared ? shmget(IPC_PRIVATE, SIZE, 0600) : -1;

		MUST(fake->covers(block, SIZE));
		MUST(block == (is_shared ? shmat(id, block, SHM_REMAP)
					 : mmap(block, SIZE, PROT_READ | PROT_WRITE,
						MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0)));
		shmctl(id, IPC_RMID, NULL);
		MUST(!fake->touches(block, SIZE));
		CU(cuMemcpyHtoD_v2(device, memset(block, 9, SIZE), SIZE));
		MUST(device_has(9));
		free(block);
	}
}

static void refused(void)
{
	char *block = copied(5);

	CU(cuMemcpyHtoDAsync_v2(device, block, SIZE, stream));
	MUST(fake->range_count() == 0 && fake->calls("cuMemHostRegister_v2") <= 1);
}

static void idle_gives_way(void)
{
	free(copied(2));
	char *block = filled(2 * MIB, 1);

	for (int round = 0; round < 2; round++)
		CU(cuMemcpyHtoD_v2(device, block, 2 * MIB));
	MUST(fake->covers(block, 2 * MIB) && fake->range_count() == 1);
}

static void program_comes_first(void)
{
	void *memory;

	MUST(fake->covers(copied(2), SIZE));
	CU(cuMemHostAlloc(&memory, SIZE + 1, 0));
}

static void decays(void)
{
	void *memory;

	free(copied(2));
	CU(cuMemHostAlloc(&memory, SIZE, 0));
	CU(cuMemFreeHost(memory));
	await_no_range();
}

static void slack_needs_churn(void)
{
	void *memory;

	for (size_t size = MIB + 4096; size < 40 * MIB; size = 2 * size - 4096) {
		size_t before = fake->range_bytes();

		CU(cuMemHostAlloc(&memory, size, 0));
		MUST(fake->range_bytes() - before == size);
	}
}

/* The stream is let go only by this thread, so any wait for the device is a hang. */
static void allocating_does_not_wait(void)
{
	static const size_t sizes[] = { 4 * MIB, 8 * MIB, 16 * MIB, 24 * MIB };
	void *memory;

	for (unsigned int i = 0; i < 4; i++) {
		CU(cuMemHostAlloc(&memory, sizes[i], i & 1));
		CU(cuMemFreeHost(memory));
	}
	stalled();
	CU(cuMemHostAlloc(&memory, 16 * MIB, 2));
}

static void *download(void *block)
{
	CU(cuCtxSetCurrent(context));
	CU(cuMemcpyDtoHAsync_v2(block, device, MIB, stream));
	return NULL;
}

static void *free_host(void *memory)
{
	CU(cuCtxSetCurrent(context));
	CU(cuMemFreeHost(memory));
	return NULL;
}

static pthread_t park(void *(*call)(void *), void *arg)
{
	pthread_t thread;

	stalled();
	MUST(pthread_create(&thread, NULL, call, arg) == 0);
	usleep(200000);
	return thread;
}

static void unpark(pthread_t thread)
{
	control->pause_stream(stream, false);
	pthread_join(thread, NULL);
}

static void parked_download_holds_nobody_up(void)
{
	char *block = copied(2);
	pthread_t thread = park(download, block);

	CU(cuMemHostRegister_v2(block + 2 * MIB, MIB, 0));
	unpark(thread);
}

static void parked_free_holds_no_capture_up(void)
{
	CUstream other;
	CUgraph graph;
	void *memory;

	CU(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
	CU(cuMemHostAlloc(&memory, MIB, 0));
	pthread_t thread = park(free_host, memory);

	CU(cuStreamBeginCapture_v2(other, CU_STREAM_CAPTURE_MODE_RELAXED));
	CU(cuStreamEndCapture(other, &graph));
	unpark(thread);
}

static void upload_elsewhere(const char *block)
{
	static CUstream other;

	if (!other)
		CU(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
	CU(cuMemcpyHtoDAsync_v2(device, block, SIZE, other));
	CU(cuStreamSynchronize(other));
}

static void busy_device_puts_registering_off(void)
{
	char *block = filled(SIZE, 1);

	stalled();
	for (int round = 0; round < 4; round++)
		upload_elsewhere(block);
	MUST(fake->calls("cuMemHostRegister_v2") == 0);
	control->pause_stream(stream, false);
	CU(cuCtxSynchronize());
	for (int round = 0; round < 10; round++)
		upload_elsewhere(block);
	MUST(fake->covers(block, SIZE));
}

/* It runs with no room for idle regions. */
static void busy_device_puts_releasing_off(void)
{
	char *block = copied(2);

	stalled();
	free(block);
	usleep(300000);
	MUST(fake->range_count() == 1 && fake->calls("cuMemHostUnregister") == 0);
	control->pause_stream(stream, false);
	await_no_range();
}

static void *stall_during_registration(void *unused)
{
	fake->wait_until_blocked();
	CU(cuCtxSetCurrent(context));
	stalled();
	fake->unblock();
	return unused;
}

/* The work comes after the library has seen the device idle, and waits for the copying thread. */
static void late_work_holds_no_copy_up(void)
{
	char *block = copied(1);
	pthread_t thread;

	fake->block("cuMemHostRegister_v2");
	MUST(pthread_create(&thread, NULL, stall_during_registration, NULL) == 0);
	for (int round = 2; round < 5; round++)
		upload_elsewhere(memset(block, round, SIZE));
	MUST(!fake->touches(block, SIZE));
	unpark(thread);
	CU(cuMemcpyHtoDAsync_v2(device, memset(block, 5, SIZE), SIZE, stream));
	memset(block, 6, SIZE);
	MUST(device_has(5));
	free(block);
}

static atomic_bool has_launched;

static void do_nothing(void *unused)
{
	(void)unused;
}

static void *launch(void *unused)
{
	CU(cuCtxSetCurrent(context));
	CU(cuLaunchHostFunc(stream, do_nothing, NULL));
	has_launched = true;
	return unused;
}

/* The helper has seen the device idle, and the driver has yet to look. */
static void *launch_during_the_call(void *unused)
{
	pthread_t thread;

	fake->wait_until_blocked();
	has_launched = false;
	MUST(pthread_create(&thread, NULL, launch, NULL) == 0);
	usleep(200 * 1000);
	MUST(!has_launched);
	fake->unblock();
	MUST(pthread_join(thread, NULL) == 0 && has_launched);
	return unused;
}

/* Work that is launched then could keep the driver's call from ever returning. */
static void launches_wait_for_a_lull_to_end(void)
{
	char *block = copied(1);
	pthread_t thread;

	fake->block("cuMemHostRegister_v2");
	MUST(pthread_create(&thread, NULL, launch_during_the_call, NULL) == 0);
	while (!fake->touches(block, SIZE))
		CU(cuMemcpyHtoD_v2(device, block, SIZE));
	MUST(pthread_join(thread, NULL) == 0);
	CU(cuCtxSynchronize());
	fake->block("cuMemHostUnregister");
	free(block);
	launch_during_the_call(NULL);
}

/* Four quarters: one in stream order, and three that are to be read during their calls. */
static void batches_keep_their_order(void)
{
	enum { IN_STREAM_ORDER = 1, AT_ONCE = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL };
	char *block = copied(2);
	CUdeviceptr from = (uintptr_t)block;
	struct cuda_copy_attributes orders[] = { { .access_order = IN_STREAM_ORDER },
						 { .access_order = AT_ONCE } };
	struct cuda_batch_3d deep = { { .type = 1, .pointer = from + 2 * MIB },
				      { .type = 1, .pointer = device + 2 * MIB },
				      MIB,
				      1,
				      1,
				      .access_order = AT_ONCE };

	memset(block + MIB, 3, 3 * MIB);
	stalled();
	CU(cuMemcpyBatchAsync_v2((CUdeviceptr[]){ device, device + MIB },
				 (CUdeviceptr[]){ from, from + MIB }, (size_t[]){ MIB, MIB }, 2,
				 orders, (size_t[]){ 0, 1 }, 2, stream));
	CU(cuMemcpy3DBatchAsync_v2(1, &deep, 0, stream));
	CU(cuMemcpyWithAttributesAsync(device + 3 * MIB, from + 3 * MIB, MIB, &orders[1], stream));
	memset(block, 3, MIB);
	memset(block + MIB, 4, 3 * MIB);
	control->pause_stream(stream, false);
	MUST(device_has(3) && deep.source.pointer == from + 2 * MIB && fake->covers(block, SIZE));
}

static void fill_does_not_wait_for_good(void)
{
	char *block = copied(2);

	stalled();
	cuMemsetD8Async((uintptr_t)block, 0, 1, stream);
	control->pause_stream(stream, false);
	CU(cuCtxSynchronize());
	MUST(cuMemsetD8Async((uintptr_t)block, 0, 1, stream) == CUDA_ERROR_INVALID_VALUE);
}

/* The helper keeps asking the driver about the freed block, as it cannot release it. */
static void release_during_a_capture(void)
{
	char *block = copied(2);
	uint64_t questions = fake->calls("cuPointerGetAttributes");
	CUgraph graph;

	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	free(block);
	while (fake->calls("cuPointerGetAttributes") < questions + 2)
		usleep(1000);
	CU(cuStreamEndCapture(stream, &graph));
}

/* Not even when the driver has no room for the program.  The fake checks it at the launch. */
static void graph_keeps_its_registration(void)
{
	char *block = copied(2);
	CUgraphExec executable;
	CUgraph graph;

	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	CU(cuMemcpyHtoDAsync_v2(device, block, SIZE, stream));
	CU(cuStreamEndCapture(stream, &graph));
	CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
	MUST(cuMemHostAlloc(&(void *){ NULL }, 100 * MIB, 0) == CUDA_ERROR_OUT_OF_MEMORY);
	memset(block, 3, SIZE);
	CU(cuGraphLaunch(executable, stream));
	MUST(device_has(3));
	free(block);
}

static void address_before_the_block(void)
{
	char *block = copied(2);
	struct cuda_copy_2d copy = {
		.source = { .y = 1,
			    .type = CU_MEMORYTYPE_HOST,
			    .host = (void *)((uintptr_t)block - 4096),
			    .pitch = 4096 },
		.destination = { .type = CU_MEMORYTYPE_DEVICE, .device = device, .pitch = 4096 },
		.width = 4096,
		.height = SIZE / 4096
	};

	memset(block, 3, SIZE);
	CU(cuMemcpy2DAsync_v2(&copy, stream));
	memset(block, 4, SIZE);
	MUST(device_has(3));
}

static void dlsym_from_a_handle(void)
{
	__typeof__(dlsym) *look_up = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
	__typeof__(cuMemcpyHtoDAsync_v2) *upload =
		look_up(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyHtoDAsync_v2");
	char *block = copied(2);

	CU(upload(device, memset(block, 3, SIZE), SIZE, stream));
	memset(block, 4, SIZE);
	MUST(device_has(3));
}

static void *look_up_again(void *unused)
{
	return dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlerror") ?: unused;
}

static int look_up_elsewhere(struct dl_phdr_info *module, size_t size, void *unused)
{
	pthread_t thread;

	(void)module;
	(void)size;
	MUST(pthread_create(&thread, NULL, look_up_again, unused) == 0);
	return pthread_join(thread, NULL) + 1;
}

static void dlsym_needs_no_list(void)
{
	look_up_again(NULL);
	MUST(dl_iterate_phdr(look_up_elsewhere, NULL) == 1);
}

/* As with glibc: a block's pages stay only once its size has recurred, and then for varied sizes.
 */
static void pages_follow_their_use(void)
{
	struct rusage before;
	struct rusage after;
	unsigned int seed = 1;
	char *block = filled(30 * MIB, 1);

	free(block);
	MUST(msync(block, MIB, MS_ASYNC) != 0); /* NOLINT(clang-analyzer-unix.Malloc) */
	getrusage(RUSAGE_SELF, &before);
	for (int round = 0; round < 200; round++) {
		block = filled(MIB + (size_t)rand_r(&seed) % (3 * MIB), 1);
		madvise(block, MIB, MADV_HUGEPAGE);
		free(block);
	}
	getrusage(RUSAGE_SELF, &after);
	MUST((size_t)(after.ru_minflt - before.ru_minflt) < 100 * MIB / (size_t)getpagesize());
}

static void pool_saves_allocations(void)
{
	unsigned int seed = 1;

	for (int pair = 0; pair < 2000; pair++) {
		size_t size = 1 + (size_t)rand_r(&seed) % (SIZE >> rand_r(&seed) % 16);
		char *memory;

		CU(cuMemHostAlloc((void **)&memory, size, 0));
		MUST(fake->covers(memory, size));
		memory[size - 1] = 1;
		CU(cuMemFreeHost(memory));
	}
	MUST(fake->calls("cuMemHostAlloc") <= 40);
}

static void pooled_free_waits(void)
{
	unsigned long long ids[2];
	char *memory[2];

	for (int i = 0; i < 2; i++) {
		CU(cuMemHostAlloc((void **)&memory[i], SIZE, 0));
		CU(cuPointerGetAttribute(&ids[i], CU_POINTER_ATTRIBUTE_BUFFER_ID,
					 (uintptr_t)memory[i]));
		MUST(i == 0 || (is_all(memory[1], SIZE, 0) && device_has(5)));
		CU(cuMemcpyHtoDAsync_v2(device, memset(memory[i], 5, SIZE), SIZE, stream));
		CU(cuMemFreeHost(memory[i]));
		CU(cuStreamQuery(stream));
	}
	MUST(memory[0] == memory[1] && ids[0] != ids[1]);
	MUST(cuMemFreeHost(memory[1]) == CUDA_ERROR_INVALID_VALUE);
	control->fault(CUDA_ERROR_ILLEGAL_ADDRESS);
	MUST(cuMemHostAlloc((void **)memory, SIZE, 0) == CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void end_is_seen_at_once(void)
{
	char *block = copied(2);
	void *memory;

	CU(cuMemHostAlloc(&memory, SIZE, CU_MEMHOSTALLOC_PORTABLE));
	CU(cuMemFreeHost(memory));
	CU(cuCtxDestroy_v2(context));
	MUST(fake->range_count() == 0);
	open_context();
	CU(cuMemHostAlloc(&memory, SIZE, CU_MEMHOSTALLOC_PORTABLE));
	for (int round = 0; round < 2; round++)
		CU(cuMemcpyHtoD_v2(device, block, SIZE));
	MUST(fake->covers(memory, SIZE) && fake->covers(block, SIZE));
}

/* The budget has room for only one of the blocks, so each shows that the one before it is no longer
 * charged. */
static void retried_unregistration_refunds(void)
{
	size_t (*trim)(void) = dlsym(RTLD_DEFAULT, "pin_trim");

	MUST(trim);
	for (int round = 0; round < 3; round++) {
		char *block = copied(2);
		uint64_t failures = fake->failures();

		MUST(fake->covers(block, SIZE));
		fake->fail_nth("cuMemHostUnregister", 1, 0);
		CU(cuCtxDestroy_v2(context));
		MUST(fake->failures() == failures + 1);
		open_context();
		trim();
	}
}

/* Each thread ends the registration of the block that the others are copying. */
static void *copy_and_meddle(void *block)
{
	CUstream own;
	CUdeviceptr target;
	void *memory;

	CU(cuCtxSetCurrent(context));
	CU(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
	CU(cuMemAlloc_v2(&target, SIZE));
	for (int round = 0; round < 10; round++) {
		unsigned int flags;

		CU(cuMemcpyHtoDAsync_v2(target, block, SIZE, own));
		MUST(cuMemHostGetFlags(&flags, block) == CUDA_ERROR_INVALID_VALUE);
		CU(cuStreamSynchronize(own));
		CU(cuMemHostAlloc(&memory, MIB, 0));
		CU(cuMemFreeHost(memory));
	}
	MUST(cuMemcpyHtoD_v2((uintptr_t)block, block, 1) == CUDA_ERROR_INVALID_VALUE);
	return NULL;
}

static void threads_share_a_block(void)
{
	pthread_t threads[4];

	for (int round = 0; round < 5; round++) {
		char *block = copied(round % 3);

		for (int i = 0; i < 4; i++)
			MUST(pthread_create(&threads[i], NULL, copy_and_meddle, block) == 0);
		for (int i = 0; i < 4; i++)
			pthread_join(threads[i], NULL);
		MUST(!fake->touches(block, SIZE));
		free(block);
	}
}

/* After whatever the further arguments load or look up. */
static char **arguments;

static void stands_down(void)
{
	char *block = copied(2);
	void *memory;

	MUST(fake->covers(block, SIZE));
	CU(cuMemHostAlloc(&memory, 3000, 0));
	void *library = *arguments[1] == 'm'
				? dlmopen(LM_ID_BASE, arguments[0], RTLD_NOW | RTLD_DEEPBIND)
				: dlopen(arguments[0],
					 RTLD_NOW | (*arguments[1] == 'd' ? RTLD_DEEPBIND : 0));

	MUST(library);
	if (*arguments[1] == 'v')
		dlvsym(library, arguments[2], "ANY");
	MUST(dlsym(library, arguments[2]) && !fake->touches(block, SIZE));
	CU(cuMemFreeHost(memory));
	free(copied(3));
	MUST(fake->range_count() == 0);
}

int main(int argc, char **argv)
{
#define NAMED(scenario)             \
	{                           \
#scenario, scenario \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = { NAMED(second_copy_is_direct),
			  NAMED(next_block_finds_it_registered),
			  NAMED(sparse_stays_sparse),
			  NAMED(staging),
			  NAMED(discarding_keeps_the_pages),
			  NAMED(replaced_pages_are_copied),
			  NAMED(refused),
			  NAMED(idle_gives_way),
			  NAMED(program_comes_first),
			  NAMED(decays),
			  NAMED(busy_device_puts_registering_off),
			  NAMED(busy_device_puts_releasing_off),
			  NAMED(late_work_holds_no_copy_up),
			  NAMED(launches_wait_for_a_lull_to_end),
			  NAMED(release_during_a_capture),
			  NAMED(batches_keep_their_order),
			  NAMED(fill_does_not_wait_for_good),
			  NAMED(graph_keeps_its_registration),
			  NAMED(slack_needs_churn),
			  NAMED(allocating_does_not_wait),
			  NAMED(parked_download_holds_nobody_up),
			  NAMED(parked_free_holds_no_capture_up),
			  NAMED(address_before_the_block),
			  NAMED(dlsym_from_a_handle),
			  NAMED(dlsym_needs_no_list),
			  NAMED(pages_follow_their_use),
			  NAMED(pool_saves_allocations),
			  NAMED(pooled_free_waits),
			  NAMED(end_is_seen_at_once),
			  NAMED(retried_unregistration_refunds),
			  NAMED(threads_share_a_block),
			  NAMED(stands_down) };

	fake = dlsym(RTLD_DEFAULT, "fake_control");
	control = dlsym(RTLD_DEFAULT, "fake_cuda_control");
	arguments = argv + 2;
	CU(cuInit(0));
	open_context();
	for (size_t i = 0; i < sizeof(scenarios) / sizeof(scenarios[0]); i++) {
		if (argc > 1 && strcmp(argv[1], scenarios[i].name) == 0) {
			scenarios[i].run();
			return 0;
		}
	}
	return 2;
}
