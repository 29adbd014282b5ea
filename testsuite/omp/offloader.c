/* offloader.c - an offloading program that knows nothing of pinalloc.  Its arguments are steps, and
 * it prints what the fake driver has seen.
 *
 *   alloc, thread       allocate a pinned block, here or on a new thread
 *   on N, prefer N      the same with pin_device or preferred_device; prints "refused" if it is
 *   choose N            omp_set_default_device
 *   map N               send every block to that device and back; -1 is the default one
 *   acc                 the same with OpenACC
 *   queue               make an OpenACC queue, which takes the context to be current
 *   number N            acc_set_device_num
 *   init, shutdown      acc_init and acc_shutdown
 *   late                allocate in an exit handler that runs after libgomp's
 *   pause               a hard pause
 *   fork                a child calls exit, and must end with status 0
 *   count               omp_get_num_devices, which starts the driver and no device
 *   own                 start the driver and GPU 1's primary context
 *   show                the contexts of each GPU, the copies, and the first block's state */
#include "fakes/cuda-control.h"

#include <omp.h>
#include <openacc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 20, GPUS = 3, KEY_PIN_DEVICE = 9, KEY_PREFERRED_DEVICE = 10 };

static char *blocks[8];
static int count;

static void *from_driver(const char *name)
{
	return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static void allocate_with(int key, int value)
{
	omp_alloctrait_t traits[] = { { omp_atk_pinned, omp_atv_true },
				      { (omp_alloctrait_key_t)key, (omp_uintptr_t)value } };
	omp_allocator_handle_t allocator =
		omp_init_allocator(omp_default_mem_space, key ? 2 : 1, traits);

	if (allocator == omp_null_allocator)
		printf("refused ");
	else
		blocks[count++] = memset(omp_alloc(SIZE, allocator), 7, SIZE);
}

static void *allocate(void *unused)
{
	allocate_with(0, 0);
	return unused;
}

static void send(int device)
{
	device = device < 0 ? omp_get_default_device() : device;
	for (int i = 0; i < count; i++) {
		char *block = blocks[i];

#pragma omp target enter data map(to : block [0:SIZE]) device(device)
		block[0] = 0;
#pragma omp target exit data map(from : block [0:SIZE]) device(device)
	}
	if (count == 0)
		omp_target_free(omp_target_alloc(1, device), device);
}

static void send_by_openacc(void)
{
	for (int i = 0; i < count; i++) {
		acc_copyin(blocks[i], SIZE);
		blocks[i][0] = 0;
		acc_copyout(blocks[i], SIZE);
	}
}

static void show(void)
{
	static const char *const states[] = { "unknown", "pageable", "locked", "device" };
	const struct fake_cuda_control *cuda = from_driver("fake_cuda_control");
	const struct fake_control *fake = from_driver("fake_control");
	int (*state_of)(const void *) = dlsym(RTLD_DEFAULT, "pin_state");

	for (int gpu = 0; gpu < GPUS; gpu++)
		printf("%d", cuda->live_contexts(gpu));
	printf(" %s %s ",
	       !fake->is_started()   ? "idle"
	       : cuda->copies(false) ? "pageable"
	       : cuda->copies(true)  ? "direct"
				     : "none",
	       states[state_of(blocks[0])]);
	for (int i = 0; i < count; i++)
		if (blocks[i][0] != 7 || blocks[i][SIZE - 1] != 7)
			printf("lost ");
}

static void start_own_context(void)
{
	void *context;

	((int (*)(unsigned int))from_driver("cuInit"))(0);
	((int (*)(void **, int))from_driver("cuDevicePrimaryCtxRetain"))(&context, 1);
}

static void allocate_late(void)
{
	allocate(NULL);
	allocate(NULL);
	show();
}

static void say_goodbye(void)
{
	printf("child ");
}

static void fork_and_exit(void)
{
	int status = -1;

	fflush(stdout);
	pid_t child = fork();

	if (child == 0)
		exit(atexit(say_goodbye));
	if (waitpid(child, &status, 0) != child || status != 0)
		printf("failed ");
}

static void take_step(const char *step, int number)
{
	const struct fake_cuda_control *cuda = from_driver("fake_cuda_control");
	int depth = cuda->context_depth();
	pthread_t thread;

	if (strcmp(step, "alloc") == 0 && !allocate(NULL) && depth != cuda->context_depth())
		printf("changed ");
	else if (strcmp(step, "thread") == 0 && pthread_create(&thread, NULL, allocate, NULL) == 0)
		pthread_join(thread, NULL);
	else if (strcmp(step, "on") == 0 || strcmp(step, "prefer") == 0)
		allocate_with(*step == 'o' ? KEY_PIN_DEVICE : KEY_PREFERRED_DEVICE, number);
	else if (strcmp(step, "choose") == 0)
		omp_set_default_device(number);
	else if (strcmp(step, "map") == 0)
		send(number);
	else if (strcmp(step, "acc") == 0)
		send_by_openacc();
	else if (strcmp(step, "queue") == 0)
		acc_create_async(&count, sizeof(count), 1);
	else if (strcmp(step, "number") == 0)
		acc_set_device_num(number, acc_device_nvidia);
	else if (strcmp(step, "init") == 0)
		acc_init(acc_device_nvidia);
	else if (strcmp(step, "shutdown") == 0)
		acc_shutdown(acc_device_nvidia);
	else if (strcmp(step, "pause") == 0)
		omp_pause_resource_all(omp_pause_hard);
	else if (strcmp(step, "late") == 0)
		atexit(allocate_late);
	else if (strcmp(step, "fork") == 0)
		fork_and_exit();
	else if (strcmp(step, "count") == 0)
		omp_get_num_devices();
	else if (strcmp(step, "own") == 0)
		start_own_context();
	else if (strcmp(step, "show") == 0)
		show();
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		take_step(argv[i], i + 1 < argc ? (int)strtol(argv[i + 1], NULL, 10) : 0);
	return 0;
}
