/* vendors.h - the fake CUDA and HSA drivers in one test. */
#ifndef TEST_VENDORS_H
#define TEST_VENDORS_H

#include "fakes/hsa-control.h"
#include "multi.h"

#define FINE_POOL HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED

extern const struct fake_control *cuda;
extern const struct fake_control *hsa;
extern const struct fake_hsa_control *hsa_extras;

/* Loads both fakes without starting them, and sets PINALLOC_PLUGINS. */
void load_vendors(const char *plugins);

/* A function of the fake HSA runtime, for the test to call as the program would. */
#define HSA(function) ((__typeof__(function) *)hsa_function(#function))
void *hsa_function(const char *name);

#define ck_assert_hsa(call) ck_assert_int_eq(call, HSA_STATUS_SUCCESS)

hsa_signal_t new_signal(hsa_signal_value_t value);
struct fake_hsa_memory hsa_memory_at(const void *address);

/* Every HSA GPU reaches these bytes at the address that pin_device_pointer() gives. */
void assert_hsa_reaches(const void *address, size_t size);

/* After pin_trim(), neither driver has a range and nothing is pinned. */
void assert_all_released(void);

#endif
