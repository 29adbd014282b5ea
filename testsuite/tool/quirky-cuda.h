/* quirky-cuda.h - a CUDA driver that passes its calls to the fake, but breaks rules on request.
 *
 * It must be found as libcuda.so.1.  It reads these variables:
 *
 *   QUIRKY_FAKE=path    the fake
 *   QUIRK=name          one of those in quirky-rules.c
 *   QUIRKY_CRASH=text   a function whose name has this text crashes
 *   QUIRKY_EXIT=text    ... calls exit(0)
 *   QUIRKY_HANG=text    ... starts a process, and neither of the two ever returns
 *   QUIRKY_START_MS=N   what the first cuInit takes
 *   QUIRKY_NAME=text    the device's name, which cuInit also prints to stdout */
#ifndef TEST_QUIRKY_CUDA_H
#define TEST_QUIRKY_CUDA_H

#include <stdbool.h>

extern bool has_green_context;

/* The fake's function of this name. */
void *enter_fake(const char *name);

#endif
