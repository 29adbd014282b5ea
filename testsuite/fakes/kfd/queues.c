/* queues.c - the runtimes' queues, and the thread that works through them.
 *
 * A doorbell is plain memory here and wakes nobody, so the thread polls. */
#include "driver.h"

#include <pthread.h>
#include <signal.h>

enum { MOST_QUEUES = 256, POLL_NANOSECONDS = 200000 };

static struct queue queues[MOST_QUEUES];
static bool are_stalled;

static bool has_packet(const struct queue *queue)
{
	return queue->run_packet && gpu_load(queue->gpu, queue->read_pointer, 8) <
					    gpu_load(queue->gpu, queue->write_pointer, 8);
}

static bool run_queue(const struct queue *queue)
{
	if (!has_packet(queue))
		return false;
	uint64_t position = gpu_load(queue->gpu, queue->read_pointer, 8);

	if (!queue->run_packet(queue, &position))
		return false;
	gpu_store(queue->gpu, queue->read_pointer, 8, position);
	return true;
}

static void *play_gpus(void *unused)
{
	(void)unused;
	for (;;) {
		bool has_advanced = false;

		lock_driver();
		for (int i = 0; i < MOST_QUEUES && !are_stalled; i++)
			has_advanced |= run_queue(&queues[i]);
		unlock_driver();
		if (!has_advanced)
			nanosleep(&(struct timespec){ .tv_nsec = POLL_NANOSECONDS }, NULL);
	}
	return NULL;
}

static void start_gpus(void)
{
	sigset_t all;
	sigset_t before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, play_gpus, NULL) != 0)
		violation("cannot start the thread that plays the GPUs");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_detach(thread);
}

int create_queue(struct kfd_ioctl_create_queue_args *arguments)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	bool is_aql = arguments->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
	int gpu = gpu_with_id(arguments->gpu_id);
	uint32_t id = 0;

	if (gpu < 0 || arguments->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE)
		return EINVAL;
	pthread_once(&once, start_gpus);
	lock_driver();
	while (id < MOST_QUEUES && queues[id].run_packet)
		id++;
	if (id < MOST_QUEUES)
		queues[id] = (struct queue){
			.run_packet = is_aql ? run_aql_packet : run_sdma_packet,
			.gpu = gpu,
			.ring = arguments->ring_base_address,
			.ring_size = arguments->ring_size,
			.read_pointer = arguments->read_pointer_address,
			.write_pointer = arguments->write_pointer_address,
		};
	unlock_driver();
	arguments->queue_id = id;
	arguments->doorbell_offset = DOORBELLS_OFFSET(gpu) + id * sizeof(uint64_t);
	return id < MOST_QUEUES ? 0 : ENOMEM;
}

int destroy_queue(uint32_t id)
{
	if (id >= MOST_QUEUES)
		return EINVAL;
	lock_driver();
	queues[id].run_packet = NULL;
	unlock_driver();
	return 0;
}

void stall_queues(bool is_stalled)
{
	lock_driver();
	are_stalled = is_stalled;
	unlock_driver();
}

bool queues_have_work(void)
{
	bool has_work = false;

	lock_driver();
	for (int i = 0; i < MOST_QUEUES; i++)
		has_work |= has_packet(&queues[i]);
	unlock_driver();
	return has_work;
}
