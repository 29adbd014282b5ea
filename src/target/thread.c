/* thread.c - start a thread with every signal blocked. */
#include "target/thread.h"

#include <signal.h>

bool pin_start_thread(pthread_t *thread, const cpu_set_t *cpus, void *(*run)(void *), void *arg)
{
	pthread_attr_t attributes;
	sigset_t all;
	sigset_t saved;
	int code = pthread_attr_init(&attributes);

#ifdef __GLIBC__
	if (cpus)
		code = pthread_attr_setaffinity_np(&attributes, sizeof(*cpus), cpus);
#endif
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	code = code ?: pthread_create(thread, &attributes, run, arg);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_attr_destroy(&attributes);
#ifndef __GLIBC__ /* musl can only move a thread that runs */
	if (code == 0 && cpus)
		pthread_setaffinity_np(*thread, sizeof(*cpus), cpus);
#endif
	return code == 0;
}
