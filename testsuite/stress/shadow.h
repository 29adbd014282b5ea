/* shadow.h - one bit for every 16 bytes that a test has been handed, to catch overlaps. */
#ifndef TEST_STRESS_SHADOW_H
#define TEST_STRESS_SHADOW_H

#include <stdbool.h>
#include <stddef.h>

/* Returns false if part of the range was claimed already. */
bool shadow_claim(const void *block, size_t size);
void shadow_release(const void *block, size_t size);

#endif
