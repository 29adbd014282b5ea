/* quirky-cuda.c - pass every call to the fake, unless quirky-rules.c defines the function. */
#include "quirky-cuda.h"

#include "../fakes/cuda-api.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *fake;

static __attribute__((constructor)) void load_fake(void)
{
	fake = dlopen(getenv("QUIRKY_FAKE") ?: "QUIRKY_FAKE is not set", RTLD_NOW);
	if (!fake)
		abort();
}

static bool is_named_in(const char *variable, const char *name)
{
	const char *text = getenv(variable);

	return text && strstr(name, text);
}

void *enter_fake(const char *name)
{
	if (is_named_in("QUIRKY_CRASH", name))
		raise(SIGSEGV);
	if (is_named_in("QUIRKY_EXIT", name))
		exit(0);
	if (is_named_in("QUIRKY_HANG", name) && fork() >= 0) {
		for (;;)
			pause();
	}
	return dlsym(fake, name);
}

/* No function has more than six arguments, and all of them travel in integer registers. */
#define WORDS (long a, long b, long c, long d, long e, long f)
#define FORWARD(name, parameters)                                                \
	__attribute__((weak, visibility("default"))) CUresult name WORDS;        \
	CUresult name WORDS                                                      \
	{                                                                        \
		return ((CUresult(*) WORDS)enter_fake(#name))(a, b, c, d, e, f); \
	}

CUDA_FUNCTIONS(FORWARD)
CUDA_NEWER_FUNCTIONS(FORWARD)
CUDA_MORE_FUNCTIONS(FORWARD)
CUDA_VERSIONED_FUNCTIONS(FORWARD)
