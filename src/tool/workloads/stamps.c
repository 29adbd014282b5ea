/* stamps.c - a table of the live blocks and their stamps.
 *
 * The stamps are recorded outside the blocks, because a block that has been handed out twice
 * carries a valid stamp of its second owner.  The table takes no lock, so the threads still meet
 * inside the heap. */
#include "tool/workloads/stamps.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Four times the blocks of the largest workload. */
enum { TABLE_BITS = 22, RECORDS = 1 << TABLE_BITS, SERIAL_BITS = 40 };

/* Odd, so multiplying by it keeps different numbers different, and spreads them over all bytes. */
#define SCRAMBLE UINT64_C(0x9e3779b97f4a7c15)

static struct record {
	/* NULL while unused.  Cleared with release and claimed with acquire, which hands over the
	 * other two fields. */
	_Atomic(const char *) block;
	size_t size;
	uint64_t stamp;
} records[RECORDS];

static _Atomic uint64_t stamping_threads;

static __attribute__((noreturn)) void fail(const void *block, const char *fault)
{
	fprintf(stderr, "stamps: the block at %p %s\n", block, fault);
	abort();
}

static uint64_t new_stamp(void)
{
	static _Thread_local uint64_t serial;

	if (serial == 0)
		serial = ++stamping_threads << SERIAL_BITS;
	return ++serial * SCRAMBLE;
}

/* The places at which a block's record may be, in order. */
static struct record *place_for(const void *block, size_t attempt)
{
	return &records[(((uintptr_t)block * SCRAMBLE >> (64 - TABLE_BITS)) + attempt) % RECORDS];
}

/* A block of under 16 bytes has room for only a part of the two copies. */
static size_t head_size(size_t size)
{
	return MIN(size, sizeof(uint64_t));
}

static size_t tail_size(size_t size)
{
	return head_size(size - head_size(size));
}

static struct record *claim_record(const char *block)
{
	for (size_t attempt = 0; attempt < RECORDS; attempt++) {
		struct record *record = place_for(block, attempt);
		const char *found = NULL;

		if (atomic_compare_exchange_strong_explicit(&record->block, &found, block,
							    memory_order_acquire,
							    memory_order_relaxed))
			return record;
	}
	fail(block, "does not fit in the table");
}

void stamps_write(void *block, size_t size)
{
	struct record *record = claim_record(block);

	record->size = size;
	record->stamp = new_stamp();
	memcpy(block, &record->stamp, head_size(size));
	memcpy((char *)block + size - tail_size(size), &record->stamp, tail_size(size));
}

static void check_and_forget(struct record *record, const char *block)
{
	size_t size = record->size;

	if (memcmp(block, &record->stamp, head_size(size)) != 0)
		fail(block, "has lost the stamp at its start");
	if (memcmp(block + size - tail_size(size), &record->stamp, tail_size(size)) != 0)
		fail(block, "has lost the stamp at its end");
	atomic_store_explicit(&record->block, NULL, memory_order_release);
}

void stamps_check(const void *block)
{
	if (!block)
		return;
	for (size_t attempt = 0; attempt < RECORDS; attempt++) {
		struct record *record = place_for(block, attempt);

		if (atomic_load_explicit(&record->block, memory_order_relaxed) == block) {
			check_and_forget(record, block);
			return;
		}
	}
	fail(block, "is freed, but is not live");
}

void stamps_check_all(void)
{
	for (struct record *record = records; record < records + RECORDS; record++) {
		const char *block = atomic_load_explicit(&record->block, memory_order_relaxed);

		if (block)
			check_and_forget(record, block);
	}
}

/* Most workloads end with their blocks alive.  A count of 0 shows that nothing was checked. */
static __attribute__((destructor)) void check_at_exit(void)
{
	stamps_check_all();
	printf("stamping_threads %" PRIu64 "\n", (uint64_t)stamping_threads);
}
