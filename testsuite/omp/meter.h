/* meter.h - what an offloading program costs, as the stand-in or the fake driver under it sees. */
#ifndef TEST_OMP_METER_H
#define TEST_OMP_METER_H

#include <omp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)     \
	((condition) ? (void)0 \
		     : (fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), abort()))

struct reading {
	long locks;  /* driver calls that pin host memory, or allocate it pinned */
	long direct; /* copies between a device and the program's own buffers */
};

/* Both count from here, and stay 0 with no GPU. */
void start_meter(void);
struct reading read_meter(void);

/* Says where one of the program's buffers lies.  Only one thread uses a slot. */
enum { METER_SLOTS = 64 };
void note_buffer(int slot, const void *buffer, size_t size);

/* Copies a block to a device so many times. */
void upload(char *block, size_t size, int device, int times);

/* Starts the meter after a runtime's first copies, which set up its queues. */
void warm_up(void);

/* A new allocator with the trait pinned, and one more unless the key is 0. */
omp_allocator_handle_t new_pinned(int key, omp_uintptr_t value);

#endif
