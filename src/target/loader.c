/* loader.c - find out whether the loader's lock is free, without waiting for it for good.
 *
 * dlopen keeps the lock while it runs constructors, and a constructor may wait for a thread that
 * asks us for memory, as one with an OpenMP region does.  The lock cannot be tried.  So a scout
 * thread takes it, and the caller waits for the scout, which it can stop doing. */
#include "target/loader.h"

#include "base/settings.h"
#include "base/wait.h"
#include "target/thread.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How many libraries had been loaded when the lock was last seen free.  Their constructors have
 * ended.  These publish no other data. */
static _Atomic uint64_t settled_loads;
static _Atomic uint64_t scout_began; /* 0 while there is no scout */
static _Atomic uint32_t scouts_ended;

/* dl_iterate_phdr takes another lock, which is not kept over constructors. */
static int note_loads(struct dl_phdr_info *module, size_t size, void *loads)
{
	(void)size;
	*(uint64_t *)loads = module->dlpi_adds;
	return 1;
}

static uint64_t count_loads(void)
{
	uint64_t loads = 0;

	dl_iterate_phdr(note_loads, &loads);
	return loads;
}

#ifdef __GLIBC__
struct bytes {
	const char *start;
	size_t size;
};

static int find_loaders_data(struct dl_phdr_info *module, size_t size, void *data)
{
	(void)size;
	for (int i = 0; module->dlpi_addr == _r_debug.r_ldbase && i < module->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			*(struct bytes *)data = (struct bytes){ (const char *)(module->dlpi_addr +
									       segment->p_vaddr),
								segment->p_memsz };
	}
	return 0;
}

/* Every field is checked: in a container, thread ids are as small as the loader's other numbers. */
static bool is_locked_by(const volatile pthread_mutex_t *lock, int thread)
{
	return lock->__data.__owner == thread && lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
	       (lock->__data.__lock == 1 || lock->__data.__lock == 2) && lock->__data.__count > 0 &&
	       lock->__data.__nusers == 1 && lock->__data.__spins == 0 &&
	       !lock->__data.__list.__next;
}

/* Then this thread may take the lock again, and the scout would wait for it in vain.  glibc does
 * not export the lock, but it is a recursive mutex in the loader's data, and names its owner. */
static bool has_loaders_lock(void)
{
	struct bytes data = { 0 };
	int self = (int)syscall(SYS_gettid);

	dl_iterate_phdr(find_loaders_data, &data);
	for (const char *place = pin_align_up(data.start, _Alignof(pthread_mutex_t));
	     data.start && place + sizeof(pthread_mutex_t) <= data.start + data.size;
	     place += _Alignof(pthread_mutex_t)) {
		const volatile pthread_mutex_t *lock = (const void *)place;

		if (is_locked_by(lock, self))
			return true;
	}
	return false;
}
#else
/* musl runs constructors without it. */
static bool has_loaders_lock(void)
{
	return false;
}
#endif

/* That folder has two links, and one more for each thread. */
static bool is_only_thread(void)
{
	struct stat tasks;
	PIN_KEEP_ERRNO;

	return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

static void *scout(void *unused)
{
	uint64_t loads = count_loads();
	Dl_info self;

	/* The cheapest call that takes the lock. */
	dladdr(&settled_loads, &self);
	atomic_store(&settled_loads, loads);
	atomic_store(&scout_began, 0);
	atomic_fetch_add(&scouts_ended, 1);
	pin_wake_all(&scouts_ended);
	return unused;
}

/* Returns the time at which the scout that is out began.  Where no thread can be made, the caller
 * is the scout. */
static uint64_t send_scout(void)
{
	uint64_t now = pin_now();
	uint64_t earlier = 0;
	pthread_t thread;

	if (!atomic_compare_exchange_strong(&scout_began, &earlier, now))
		return earlier;
	if (pin_settings()->threads && pin_start_thread(&thread, NULL, scout, NULL))
		pthread_detach(thread);
	else
		scout(NULL);
	return now;
}

bool pin_await_loader(uint64_t patience)
{
	uint32_t ended = atomic_load(&scouts_ended);

	if (count_loads() == atomic_load(&settled_loads) || is_only_thread() || has_loaders_lock())
		return true;
	return pin_wait_while(&scouts_ended, ended, send_scout() + patience);
}

static int is_named(struct dl_phdr_info *module, size_t size, void *arg)
{
	const struct pin_slice *prefix = arg;
	const char *slash = strrchr(module->dlpi_name, '/');

	(void)size;
	return strncmp(slash ? slash + 1 : module->dlpi_name, prefix->start, prefix->length) == 0;
}

bool pin_is_library_loaded(struct pin_slice prefix)
{
	return dl_iterate_phdr(is_named, &prefix);
}

void pin_loader_reset_in_child(void)
{
	atomic_store(&scout_began, 0);
}
