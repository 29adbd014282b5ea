/* embedded_runtime.c - a runtime with a device of its own, that embeds the static library.
 *
 *   cc -shared -fPIC -fvisibility=hidden embedded_runtime.c -o libruntime.so \
 *           $(pkg-config --cflags --libs-only-L pinalloc) -l:libpinalloc.a -pthread -ldl
 *
 * The device is imaginary: a table of the host ranges that it can reach. */
#include "embedded_runtime.h"

#include <errno.h>
#include <pinalloc-plugin.h>
#include <pinalloc.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_RANGES = 256 };

/* The callbacks take this lock, and run inside our calls to pinalloc.  So it is never held there.
 */
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pin_range ranges[MOST_RANGES];

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t started_in; /* the process in which the device runs, or 0 */
static pin_allocator_t *staging;

static int start_device(void *unused, const struct pin_host *host, struct pin_offer *offer)
{
	(void)unused;
	(void)host;
	for (int slot = 0; slot < MOST_RANGES; slot++)
		ranges[slot].length = 0;
	offer->flags |= PIN_OFFER_PREFER_REGISTER;
	return 0;
}

static int map_range(void *unused, struct pin_range *range)
{
	uintptr_t slot = 0;

	(void)unused;
	pthread_mutex_lock(&device_lock);
	while (slot < MOST_RANGES && ranges[slot].length > 0)
		slot++;
	range->cookie[0] = slot;
	if (slot < MOST_RANGES)
		ranges[slot] = *range;
	pthread_mutex_unlock(&device_lock);
	return slot < MOST_RANGES ? 0 : ENOMEM;
}

static int unmap_range(void *unused, struct pin_range *range)
{
	(void)unused;
	pthread_mutex_lock(&device_lock);
	ranges[range->cookie[0]].length = 0;
	pthread_mutex_unlock(&device_lock);
	return 0;
}

static int allocate_range(void *unused, struct pin_range *range)
{
	range->base = mmap(NULL, range->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);
	if (range->base == MAP_FAILED)
		return ENOMEM;
	int error = map_range(unused, range);

	if (error)
		munmap(range->base, range->length);
	return error;
}

static int release_range(void *unused, struct pin_range *range)
{
	unmap_range(unused, range);
	return munmap(range->base, range->length) == 0 ? 0 : errno;
}

static const struct pin_plugin device = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(device),
	.name = "imaginary",
	.start = start_device,
	.allocate = allocate_range,
	.release = release_range,
	.register_range = map_range,
	.unregister_range = unmap_range,
};

static void report(pin_severity_t severity, const char *message, void *unused)
{
	(void)unused;
	fprintf(stderr, "runtime: %s: %s\n", severity == PIN_SEVERITY_FATAL ? "fatal" : "warning",
		message);
}

static void lock_all(void)
{
	pthread_mutex_lock(&start_lock);
	pthread_mutex_lock(&device_lock);
}

static void unlock_all(void)
{
	pthread_mutex_unlock(&device_lock);
	pthread_mutex_unlock(&start_lock);
}

/* Only the runtime's own settings count, and pinalloc does nothing behind its back. */
static __attribute__((constructor)) void configure(void)
{
	const pin_trait_t omitted = { PIN_ATK_FORK, PIN_ATV_FORK_OMIT };

	pin_set_handler(report, NULL);
	if (pin_configure("environment=off, plugins=none, threads=off, max=1G") != 0 ||
	    !(staging = pin_init_allocator(1, &omitted)))
		report(PIN_SEVERITY_WARNING, pin_last_error(), NULL);
	pthread_atfork(lock_all, unlock_all, unlock_all);
}

/* Without the device, blocks are still locked. */
static void start(void)
{
	if (started_in == getpid())
		return;
	pthread_mutex_lock(&start_lock);
	if (started_in != getpid() && pin_attach_plugin(&device, NULL) == 0)
		started_in = getpid();
	pthread_mutex_unlock(&start_lock);
}

void rt_shutdown(void)
{
	pthread_mutex_lock(&start_lock);
	if (started_in == getpid() && pin_detach_plugin(device.name) == 0)
		started_in = 0;
	pthread_mutex_unlock(&start_lock);
}

void *rt_alloc(size_t size)
{
	start();
	return pin_alloc(size, NULL);
}

void *rt_alloc_staging(size_t size)
{
	start();
	return pin_alloc(size, staging);
}

void rt_free(void *block)
{
	pin_free(block);
}

bool rt_lock(void *address, size_t size)
{
	start();
	return pin_register(address, size) == 0;
}

bool rt_unlock(void *address)
{
	return pin_unregister(address, 0) == 0;
}

bool rt_upload(const void *source, size_t size)
{
	uintptr_t slot;

	start();
	if (pin_get_handle(source, device.name, &slot) != 0)
		return false;
	pthread_mutex_lock(&device_lock);
	bool is_direct = (size_t)((const char *)source - (char *)ranges[slot].base) + size <=
			 ranges[slot].length;

	pthread_mutex_unlock(&device_lock);
	return is_direct;
}
