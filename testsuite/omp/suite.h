/* suite.h - what the parts of the OpenMP Check suite share. */
#ifndef TEST_OMP_SUITE_H
#define TEST_OMP_SUITE_H

#include "support/support.h"

#include <omp.h>

/* Numbers that not every omp.h has. */
enum { GNU_PINNED_MEM_ALLOC = 200, LLVM_TARGET_HOST_MEM = 100 };
enum { KEY_PIN_DEVICE = 9, KEY_PREFERRED_DEVICE = 10, KEY_DEVICE_ACCESS = 11 };
enum { KEY_TARGET_ACCESS = 12, KEY_ATOMIC_SCOPE = 13, KEY_PART_SIZE = 14 };
enum { VALUE_MULTIPLE = 21 };

typedef struct {
	int key;
	uintptr_t value;
} trait_t;

/* The list ends with a key of 0. */
omp_allocator_handle_t try_allocator(omp_memspace_handle_t space, const trait_t traits[]);

#define TRAITS(...) ((const trait_t[]){ __VA_ARGS__, { 0, 0 } })
#define TRY_PINNED(...) \
	try_allocator(omp_default_mem_space, TRAITS({ omp_atk_pinned, omp_atv_true }, __VA_ARGS__))
#define PINNED(...) must_exist(TRY_PINNED(__VA_ARGS__))
#define UNPINNED(...) must_exist(try_allocator(omp_default_mem_space, TRAITS(__VA_ARGS__)))

omp_allocator_handle_t must_exist(omp_allocator_handle_t allocator);

/* A pinned allocator with no other trait. */
omp_allocator_handle_t pinned_allocator(void);

/* Not NULL, and locked or not by the kernel's account. */
#define assert_locked(block, size) ck_assert((block) && kernel_has_locked(block, size))
#define assert_pageable(block) ck_assert((block) && !kernel_has_locked(block, 1))
#define assert_aligned(block, alignment) ck_assert_uint_eq((uintptr_t)(block) % (alignment), 0)

void fill(void *block, size_t size);
bool is_filled(const void *block, size_t size);
bool is_zero(const void *block, size_t size);

void add_routine_tests(Suite *suite);
void add_directive_tests(Suite *suite);
void add_trait_tests(Suite *suite);
void add_fallback_tests(Suite *suite);
void add_device_tests(Suite *suite);

#endif
