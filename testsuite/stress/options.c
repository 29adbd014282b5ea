/* options.c - the variables that steer the stress programs, and their clock. */
#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
	const char *text = getenv(variable);
	char *end;

	if (!text)
		return otherwise;
	uint64_t number = strtoull(text, &end, 10);

	if (end == text || *end || *text == '-') {
		fprintf(stderr, "%s=\"%s\" is not a whole number\n", variable, text);
		exit(EXIT_FAILURE);
	}
	return number;
}

uint64_t stress_seed(void)
{
	return number_from("PIN_STRESS_SEED", 1);
}

double stress_seconds(void)
{
	return (double)number_from("PIN_STRESS_SECONDS", 0);
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
