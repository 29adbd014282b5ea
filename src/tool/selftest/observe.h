/* observe.h - what the observations of the CUDA driver share.
 *
 * They call the driver alone.  One that gives up has the answer "unknown". */
#ifndef PIN_SELFTEST_OBSERVE_H
#define PIN_SELFTEST_OBSERVE_H

#include "tool/bench/gpu.h"
#include "tool/selftest/checks.h"

/* The plugin's flags, which have these values for allocating and for registering. */
#define PORTABLE_AND_MAPPED (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)

/* driver-cuda.c */
extern CUdeviceptr device_buffer;
void open_cuda(void);
void reopen_cuda(void);            /* on the primary context, after a reset */
CUcontext new_green_context(void); /* skips the trial if there can be none */
enum pinning ask_cuda(const void *address, size_t size);
unsigned long long pointer_attribute(const void *address, CUpointer_attribute attribute);

/* observe.c */
const char *yes_or_no(bool is_so);
bool is_mapped(const void *address);
char *host_alloc(size_t size);
char *map_and_register(size_t size); /* skips the observation if the device cannot */
void need_registering(void);

/* What a forked child finds there: "shared", "copied", "wiped" or "absent". */
void answer_with_childs_view(volatile char *memory);

/* "accepted" or "refused", with the call's result. */
void answer_with_result(const char *function, CUresult result);

#endif
