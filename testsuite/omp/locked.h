/* locked.h - ask the kernel about a range, for programs that know nothing of pinalloc or Check. */
#ifndef TEST_OMP_LOCKED_H
#define TEST_OMP_LOCKED_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

bool is_locked(const void *address, size_t size);

#ifdef __cplusplus
}
#endif

#endif
