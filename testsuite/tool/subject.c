/* subject.c - a program for the summary and the trace to describe.  Its
 * arguments are steps:
 *
 *   alloc BYTES     pin_alloc
 *   fallback BYTES  the same, from an allocator that may fall back to pageable memory
 *   free, hold      act on the newest block; the hold never ends
 *   trim            pin_trim
 *   threads N       each allocates, frees and trims, all at once
 *   plugin NAME     attaches a plugin that traces NAME as its call and arguments
 *   fork N          a child takes the next N words as its steps, and is waited for
 *   exec            runs the words that follow as a command
 *   pid             prints the process id
 *   close           closes stderr
 *   _exit, kill     end the process without its exit handlers */
#include "../support/toy-plugin.h"

#include <pinalloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_BLOCKS 64
#define MAX_THREADS 16

static void *blocks[MAX_BLOCKS];
static int block_count;
static struct toy toy;
static const char *traced;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "subject: %s failed: %s\n", what, pin_last_error());
	_exit(3);
}

static void allocate(size_t size, pin_allocator_t *allocator)
{
	require(block_count < MAX_BLOCKS, "keeping a block");
	blocks[block_count] = pin_alloc(size, allocator);
	require(blocks[block_count++], "pin_alloc");
}

static void allocate_with_fallback(size_t size)
{
	pin_trait_t trait = { PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB };

	allocate(size, pin_init_allocator(1, &trait));
}

static int never_done(void *arg)
{
	(void)arg;
	return 0;
}

static void *churn(void *arg)
{
	for (int i = 0; i < 20; i++) {
		void *block = pin_alloc(300000, NULL);

		require(block, "pin_alloc");
		pin_free(block);
		pin_trim();
	}
	return arg;
}

static void run_threads(size_t count)
{
	pthread_t threads[MAX_THREADS];

	require(count <= MAX_THREADS, "counting threads");
	for (size_t i = 0; i < count; i++)
		require(pthread_create(&threads[i], NULL, churn, NULL) == 0, "pthread_create");
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void trace_call(void)
{
	toy.host->call_end(toy.host->call_begin(), traced, traced, -7, "%s", traced);
}

static void attach_plugin(const char *text)
{
	traced = text;
	toy.start.hook = trace_call;
	require(toy_attach(&toy, "odd", TOY_REGISTERS) == 0, "pin_attach_plugin");
}

/* Returns the steps that this process takes next. */
static char **fork_for(size_t words, char **steps)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		steps[words] = NULL;
		return steps;
	}
	require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child");
	return steps + words;
}

static char **take_step_with_value(const char *step, char **rest)
{
	require(*rest, step);

	size_t number = strtoull(*rest, NULL, 10);

	if (strcmp(step, "fork") == 0)
		return fork_for(number, rest + 1);
	if (strcmp(step, "alloc") == 0)
		allocate(number, NULL);
	else if (strcmp(step, "fallback") == 0)
		allocate_with_fallback(number);
	else if (strcmp(step, "threads") == 0)
		run_threads(number);
	else if (strcmp(step, "plugin") == 0)
		attach_plugin(*rest);
	else
		require(strcmp(step, "exec") == 0 && execvp(*rest, rest) == 0, step);
	return rest + 1;
}

static char **take_step(const char *step, char **rest)
{
	if (strcmp(step, "free") == 0 && block_count > 0)
		pin_free(blocks[--block_count]);
	else if (strcmp(step, "hold") == 0 && block_count > 0)
		require(pin_hold(blocks[block_count - 1], never_done, NULL) == 0, "pin_hold");
	else if (strcmp(step, "trim") == 0)
		pin_trim();
	else if (strcmp(step, "pid") == 0)
		dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
	else if (strcmp(step, "close") == 0)
		fclose(stderr);
	else if (strcmp(step, "_exit") == 0)
		_exit(0);
	else if (strcmp(step, "kill") == 0)
		raise(SIGKILL);
	else
		return take_step_with_value(step, rest);
	return rest;
}

int main(int argc, char **argv)
{
	(void)argc;
	for (char **steps = argv + 1; *steps;)
		steps = take_step(*steps, steps + 1);
	return 0;
}
