/* fuzz.c - give libFuzzer's inputs to the target that PIN_FUZZ_TARGET names. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct target {
	const char *name;
	void (*run)(struct input input);
} targets[] = {
	{ "settings", fuzz_settings },
	{ "traits", fuzz_traits },
	{ "omp-allocator", fuzz_omp_allocator },
	{ "api", fuzz_api },
	{ NULL, NULL },
};

static const struct target *target = targets;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *name = getenv("PIN_FUZZ_TARGET") ?: "";

	(void)argc;
	(void)argv;
	while (target->name && strcmp(target->name, name) != 0)
		target++;
	if (!target->name) {
		fputs("set PIN_FUZZ_TARGET to settings, traits, omp-allocator or api\n", stderr);
		exit(EXIT_FAILURE);
	}
	setenv("PINALLOC_PLUGINS", "none", 1);
	setenv("PINALLOC_MAX", "6M", 1);
	setenv("PINALLOC_QUIET", "1", 1);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);

	expect(text);
	target->run((struct input){ data, size, text });
	free(text);
	return 0;
}

uint64_t take_number(struct input *input, size_t bytes)
{
	uint64_t number = 0;

	for (size_t i = 0; i < bytes && input->size > 0; i++, input->size--)
		number |= (uint64_t)*input->data++ << 8 * i;
	return number;
}

void report_broken(const char *file, int line, const char *promise)
{
	fprintf(stderr, "%s:%d: expected %s\n", file, line, promise);
	abort();
}
