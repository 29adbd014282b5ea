/* stamps.h - check that a workload's blocks keep their contents.
 *
 * Only programs compiled with STAMP_BLOCKS do so.  In those that are timed, the calls vanish. */
#ifndef PIN_WORKLOADS_STAMPS_H
#define PIN_WORKLOADS_STAMPS_H

#include <stddef.h>

/* Writes to both ends of a new block a stamp that no other block has had. */
void stamps_write(void *block, size_t size);

/* These abort if a stamp has changed, and forget the block, or every block.  The first accepts
 * NULL.  The second needs all other threads to be at rest, and also runs at exit. */
void stamps_check(const void *block);
void stamps_check_all(void);

#ifdef STAMP_BLOCKS
#define STAMP(block, size) stamps_write(block, size)
#define CHECK_STAMP(block) stamps_check(block)
#define CHECK_ALL_STAMPS() stamps_check_all()
#else
#define STAMP(block, size) ((void)0)
#define CHECK_STAMP(block) ((void)0)
#define CHECK_ALL_STAMPS() ((void)0)
#endif

#endif
