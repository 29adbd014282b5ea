/* checks.h - the checks, and what they expect of a block.  Whatever is not met ends the check. */
#ifndef PIN_SELFTEST_CHECKS_H
#define PIN_SELFTEST_CHECKS_H

#include "tool/selftest/driver.h"

/* Set by use_subject(). */
extern struct subject *subject;
extern const struct driver *driver;

void check_start(void);
void check_together(void);
void check_on_use_hazards(void);
void check_on_use(void);
void check_blocks(void);
void check_pinned(void);
void check_register(void);
void check_segment(void);
void check_to_device(void);
void check_from_device(void);
void check_other_device(void);
void check_hold(void);
void check_capture(void);
void check_fork(void);
void check_reset(void);
void check_context(void);
void check_green_context(void);

/* A block of each size, from one byte to a region of its own. */
#define SIZE_COUNT 6

struct blocks {
	char *at[SIZE_COUNT];
	size_t size[SIZE_COUNT];
};

struct blocks new_blocks(void);
void free_blocks(const struct blocks *blocks); /* and trims */

/* `wanted`, or less where the memlock limit applies and is low. */
size_t affordable(size_t wanted);
bool are_locks_nominal(void);

char *new_block(size_t size);
char *map_private(size_t size);
pin_info_t query(const void *address);
void ignore_warnings(void);
void expect_success(int error, const char *function);

#define EXPECT_OK(function, ...) expect_success(function(__VA_ARGS__), #function)

/* No two seeds give the same bytes, nor do two pages of one pattern. */
unsigned int new_seed(void);
void fill(char *memory, size_t size, unsigned int seed);
size_t first_difference(const char *memory, size_t size, unsigned int seed); /* or `size` */
void expect_pattern(const char *memory, size_t size, unsigned int seed, const char *when);

/* By pinalloc's account, and by the driver's.  The second is false if that cannot tell. */
void expect_listed(const char *block);
bool expect_pinned(char *block, size_t size);
void expect_unpinned(const char *address, size_t size, const char *when);

/* For memory that has the seed's pattern already, and may be read-only. */
void expect_device_reads(char *memory, size_t size, unsigned int seed, const char *when);

/* Each compares with a copy through pageable memory, so a fault shows its direction. */
void expect_copy_to_device(char *block, size_t size);
void expect_copy_from_device(char *block, size_t size);

/* All of these that the driver allows. */
void expect_usable(char *block, size_t size);

#endif
