/* thread.c - start a thread with every signal blocked. */
#include "region/thread.h"

#include <signal.h>

bool pin_start_thread(pthread_t *thread, pthread_attr_t *attributes, void *(*run)(void *),
		      void *arg)
{
	sigset_t all;
	sigset_t saved;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	int code = pthread_create(thread, attributes, run, arg);

	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return code == 0;
}
