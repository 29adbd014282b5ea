/* child-exit.c - a child adds an exit handler, although another thread had the loader's list of
 * libraries locked at the fork. */
#define _GNU_SOURCE 1

#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t is_locked;

static int keep_lock(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)object, (void)size, (void)unused;
	sem_post(&is_locked);
	return pause();
}

static void *walk_libraries(void *unused)
{
	dl_iterate_phdr(keep_lock, NULL);
	return unused;
}

static void report(void)
{
	puts("exited");
}

int main(void)
{
	pthread_t thread;
	int status;

	if (sem_init(&is_locked, 0, 0) || pthread_create(&thread, NULL, walk_libraries, NULL) ||
	    sem_wait(&is_locked))
		return 1;
	if (fork() == 0) {
		alarm(20);
		exit(atexit(report));
	}
	_exit(wait(&status) < 0 || status != 0);
}
