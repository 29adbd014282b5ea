/* mmap.c - notice that the program maps something over a block.
 *
 * munmap and mremap have no wrapper.  An MPI library patches the first definition that it finds,
 * and would then miss glibc's own calls to them. */
#include "base/pagesize.h"
#include "malloc/malloc.h"
#include "preload/glibc.h"

#include <pinalloc.h>
#include <sys/mman.h>

PIN_EXPORT void *mmap(void *start, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (flags & MAP_FIXED && pin_map_area(start) && (uintptr_t)start % pin_page_size() == 0)
		pin_malloc_pages(PIN_PAGES_WILL_REPLACE, start, size, 0);
	return pin_glibc_mmap(start, size, protection, flags, fd, offset);
}

PIN_EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
