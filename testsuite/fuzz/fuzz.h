/* fuzz.h - the fuzz targets.  Each takes one input, and aborts if a promise is broken. */
#ifndef TEST_FUZZ_H
#define TEST_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct input {
	const uint8_t *data;
	size_t size;
	const char *text; /* the same, ended by a null byte */
};

void fuzz_settings(struct input input);
void fuzz_traits(struct input input);
void fuzz_omp_allocator(struct input input);
void fuzz_api(struct input input);

/* Takes a number of up to eight bytes off the input, which reads as zeroes once it has ended. */
uint64_t take_number(struct input *input, size_t bytes);

__attribute__((noreturn)) void report_broken(const char *file, int line, const char *promise);
#define expect(promise) ((promise) ? (void)0 : report_broken(__FILE__, __LINE__, #promise))

#endif
