/* libc.c - POSIX threads on the scheduler, and copies that the race detector sees. */
#include "libc.h"

#include "races.h"
#include "scheduler.h"

#include <limits.h>

enum { MOST_KEYS = 4, MOST_WATCHED = 4096 };

/* Only blocks are longer, and to watch all of one would take most of the run. */
static void watch(const void *start, size_t size, int kind, const void *place)
{
	races_access(start, pin_min(size, MOST_WATCHED), kind, place);
}

void *simulated_memcpy(void *to, const void *from, size_t size)
{
	watch(from, size, ACCESS_READ, CALLER);
	watch(to, size, ACCESS_WRITE, CALLER);
	return memmove(to, from, size);
}

void *simulated_memset(void *start, int byte, size_t size)
{
	watch(start, size, ACCESS_WRITE, CALLER);
	return memset(start, byte, size);
}

/* From version 15, clang calls these for a struct. */
__typeof__(memcpy) __tsan_memcpy __attribute__((alias("simulated_memcpy")));
__typeof__(memmove) __tsan_memmove __attribute__((alias("simulated_memcpy")));
__typeof__(memset) __tsan_memset __attribute__((alias("simulated_memset")));

static void (*destructors[MOST_KEYS])(void *);
static pthread_key_t key_count;

static struct posix_thread {
	void *(*body)(void *);
	void *arg;
	void *values[MOST_KEYS];
} threads[MOST_THREADS];

int simulated_pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
	expect(key_count < MOST_KEYS);
	destructors[key_count] = destructor;
	*key = key_count++;
	return 0;
}

int simulated_pthread_setspecific(pthread_key_t key, const void *value)
{
	threads[current_thread()].values[key] = (void *)value;
	return 0;
}

static void *run_with_destructors(void *arg)
{
	struct posix_thread *thread = arg;

	thread->body(thread->arg);
	for (pthread_key_t key = 0; key < key_count; key++)
		if (thread->values[key])
			destructors[key](thread->values[key]);
	return NULL;
}

int simulated_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*body)(void *),
			     void *arg)
{
	struct posix_thread *thread = &threads[threads_started()];

	(void)attributes;
	expect(thread < threads + MOST_THREADS);
	*thread = (struct posix_thread){ .body = body, .arg = arg };
	*id = (pthread_t)start_thread(run_with_destructors, thread);
	return 0;
}

int simulated_pthread_join(pthread_t id, void **result)
{
	expect(!result);
	join_thread((int)id);
	return 0;
}

int simulated_pthread_detach(pthread_t id)
{
	(void)id;
	return 0;
}

int simulated_pthread_once(pthread_once_t *once, void (*routine)(void))
{
	enum { NOT_BEGUN = PTHREAD_ONCE_INIT, RUNNING, DONE };

	may_switch(CALLER);
	if (*once == NOT_BEGUN) {
		*once = RUNNING;
		routine();
		races_release(once, false);
		*once = DONE;
		wake(once, INT_MAX);
	}
	sleep_while(once, RUNNING, PIN_FOREVER);
	races_acquire(once);
	return 0;
}

/* The number of threads that fault a region in must not depend on the machine. */
int simulated_sched_getcpu(void)
{
	return -1;
}

/* Otherwise the malloc replacement would warn that glibc's comes first. */
void *simulated_dlsym(void *library, const char *name)
{
	(void)library;
	expect(strcmp(name, "malloc") == 0);
	return NULL;
}

static void (*before_fork)(void);
static void (*after_fork)(void);

int simulated_pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void))
{
	(void)child;
	expect(!before_fork);
	before_fork = prepare;
	after_fork = parent;
	return 0;
}

void run_fork_handlers(void (*between)(void *), void *arg)
{
	before_fork();
	between(arg);
	after_fork();
}
