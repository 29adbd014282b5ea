/* meta.h - ordinary memory for the allocator's own records. */
#ifndef PIN_META_H
#define PIN_META_H

#include "base/lock.h"

/* Zeroed and aligned to a cache line, or NULL.  Records of up to 4 KiB are never
 * unmapped, so a stale pointer to one can be read without a fault. */
void *pin_meta_alloc(size_t size);
void pin_meta_free(void *record, size_t size);

/* Zeroed pages for a sparse table.  The caller counts the part that it uses. */
void *pin_meta_map(size_t size);
void pin_meta_unmap(void *table, size_t size);

/* Gives back whole pages of such a table that have only zeroes.  They still read the same. */
void pin_meta_discard(void *zeroes, size_t size);

extern _Atomic size_t pin_meta_bytes;

extern struct pin_lock pin_meta_lock;

#endif
