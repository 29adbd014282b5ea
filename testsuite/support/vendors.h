/* vendors.h - the fake CUDA driver and the real HSA runtime in one test. */
#ifndef TEST_VENDORS_H
#define TEST_VENDORS_H

#include "fakes/fake.h"
#include "plugin-helpers.h"
#include "rocm/runtimes.h"

extern const struct fake_control *cuda;

/* Loads both without starting them, and sets PINALLOC_PLUGINS. */
void load_vendors(const char *plugins);

/* Also starts pinalloc, and leaves the runtime's own ranges out of the stand-in's counts. */
void start_vendors(const char *plugins);

/* Ends the runtime, as only that shows how many references it had. */
int drop_hsa_references(void);

bool is_hsa_lock(const void *address); /* and not a pool's allocation */

/* Whether the kernel has some of these pages although ROCr could have taken them back. */
bool hsa_retains(const void *address, size_t size);

/* Every HSA GPU reaches these bytes at the address that pin_device_pointer() gives. */
void assert_hsa_reaches(const void *address, size_t size);

/* After pin_trim(), neither driver has a range and nothing is pinned. */
void assert_all_released(void);

#endif
