/* caller-pages.h - look at, lock and unlock pages that are not ours. */
#ifndef PIN_CALLER_PAGES_H
#define PIN_CALLER_PAGES_H

#include "base/error.h"

/* The whole pages under a range, and which of them the program had locked itself. */
struct pin_pages {
	char *start;
	size_t count;
	uint64_t *locked_before; /* a bit for each; NULL if there is none */
};

struct pin_pages pin_pages_under(const void *address, size_t size);
size_t pin_pages_bytes(const struct pin_pages *pages);

/* Of all the pages under a range.  Asking faults them in. */
bool pin_pages_are_readable(const void *address, size_t size);
bool pin_pages_are_writable(const void *address, size_t size);

/* The bytes that pinning them would fault in.  The second is always quick, and gives all the bytes
 * where the kernel does not readily say. */
size_t pin_pages_absent(const struct pin_pages *pages);
size_t pin_pages_maybe_absent(const struct pin_pages *pages);

/* The bytes that have no entry in this process's page tables, though the kernel may have them. */
size_t pin_pages_without_entry(const struct pin_pages *pages);

/* The memory that pinning would take.  That is more than the absent pages in a private mapping,
 * where each page that is a file's or shared is copied, and none for hugetlb pages.  It is slow. */
size_t pin_pages_room_needed(const struct pin_pages *pages);

/* Finds another range of ours that has `page` locked, or NULL. */
typedef const struct pin_pages *pin_find_locker(const char *page, const struct pin_pages *except);

/* mlock does not nest, so these never unlock what a neighbour or the program has locked. */
bool pin_pages_lock(struct pin_pages *pages, pin_find_locker *find, struct pin_error *error);
void pin_pages_unlock(struct pin_pages *pages, pin_find_locker *find);
void pin_pages_forget(struct pin_pages *pages);

#endif
