/* process.c - the stand-in's settings, its lock, and the file that plays every device node. */
#include "driver.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file is sparse, and no offset is used twice. */
#define FILE_SIZE ((off_t)1 << 46)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct settings current;
static int file = -1;
static struct stat identity;
static _Atomic pid_t owner; /* set after the two above */

void violation(const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "kfd: violation: %s\n", text);
	abort();
}

static uint64_t variable(const char *name, uint64_t usual, uint64_t least, uint64_t most)
{
	const char *text = getenv(name);
	char *end;

	if (!text || !*text)
		return usual;
	uint64_t value = strtoull(text, &end, 0);

	if (*end || value < least || value > most)
		violation("%s cannot be %s", name, text);
	return value;
}

static void read_settings(void)
{
	current = (struct settings){
		.is_absent = variable("KFD_ABSENT", 0, 0, 1),
		.has_svm = variable("KFD_SVM", 0, 0, 1),
		.skips_kernels = variable("KFD_SKIP_KERNELS", 0, 0, 1),
		.drops_blits = variable("KFD_DROP_BLITS", 0, 0, 1),
		.allows_munmap = variable("KFD_ALLOW_MUNMAP", 0, 0, 1),
		.gpus = (int)variable("KFD_GPUS", 2, 0, MOST_GPUS),
		.nodes = (int)variable("KFD_NODES", 1, 1, MOST_NODES),
		.first_node = (int)variable("KFD_FIRST_NODE", 0, 0, MOST_NODES),
		.empty_nodes = variable("KFD_EMPTY_NODES", 0, 0, UINT64_MAX),
		.lone_nodes = variable("KFD_LONE_NODES", 0, 0, UINT64_MAX),
		.node_bytes = variable("KFD_NODE_BYTES", (uint64_t)64 << 30, 0, UINT64_MAX),
	};
	order_failure(getenv("KFD_FAIL"), (int)variable("KFD_ERROR", ENOMEM, 1, 4095));
}

const struct settings *settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_settings);
	return &current;
}

int gpu_with_id(uint32_t id)
{
	return id - FIRST_GPU_ID < (uint32_t)current.gpus ? (int)(id - FIRST_GPU_ID) : -1;
}

void lock_driver(void)
{
	pthread_mutex_lock(&lock);
}

void unlock_driver(void)
{
	pthread_mutex_unlock(&lock);
}

/* Not taken around fork(): a malloc replacement's handler may wait for a thread in munmap(). */
static void free_lock_in_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, free_lock_in_child);
}

bool await_change(const struct timespec *deadline)
{
	if (!deadline)
		return pthread_cond_wait(&changed, &lock) == 0;
	return pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, deadline) == 0;
}

void announce_change(void)
{
	pthread_cond_broadcast(&changed);
}

uint64_t nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void create_file(void)
{
	file = memfd_create("kfd", MFD_CLOEXEC);
	if (file < 0 || ftruncate(file, FILE_SIZE) != 0 || fstat(file, &identity) != 0)
		violation("cannot make the driver's file: %m");
	owner = getpid();
}

int open_driver_file(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_file);
	return fcntl(file, F_DUPFD_CLOEXEC, 3);
}

int driver_file(void)
{
	return file;
}

bool is_driver_file(int candidate)
{
	struct stat status;

	return owner && fstat(candidate, &status) == 0 && status.st_dev == identity.st_dev &&
	       status.st_ino == identity.st_ino;
}

bool is_open_here(void)
{
	return owner && owner == getpid();
}

void forbid_in_child(const char *what)
{
	if (owner && !is_open_here())
		violation("%s in a forked child", what);
}
