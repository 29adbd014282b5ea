/* faked.h - the fake CUDA and HSA drivers in one test, for what the real ROCr will not do. */
#ifndef TEST_FAKED_H
#define TEST_FAKED_H

#include "fakes/hsa-control.h"
#include "support/plugin-helpers.h"

extern const struct fake_control *cuda;
extern const struct fake_control *hsa;
extern const struct fake_hsa_control *hsa_extras;

/* Loads both fakes without starting them, and sets PINALLOC_PLUGINS. */
void load_fakes(const char *plugins);

/* A function of the fake HSA runtime, for the test to call as the program would. */
#define HSA(function) ((__typeof__(function) *)hsa_function(#function))
void *hsa_function(const char *name);

#define ck_assert_hsa(call) ck_assert_int_eq(call, HSA_STATUS_SUCCESS)

/* Every HSA GPU reaches these bytes at the address that pin_device_pointer() gives. */
void assert_fake_reaches(const void *address, size_t size);

/* After pin_trim(), neither fake has a range and nothing is pinned. */
void assert_fakes_are_empty(void);

#endif
