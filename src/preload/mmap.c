/* mmap.c - notice that the program maps something over a block.
 *
 * munmap and mremap have no wrapper.  An MPI library patches the first definition that it finds,
 * and would then miss glibc's own calls to them. */
#include "malloc/malloc.h"
#include "preload/glibc.h"

#include <pinalloc.h>
#include <sys/mman.h>

PIN_EXPORT void *mmap(void *start, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *mapping = pin_glibc_mmap(start, size, protection, flags, fd, offset);

	if (flags & MAP_FIXED && mapping != MAP_FAILED && pin_map_area(start))
		pin_malloc_pages(PIN_PAGES_REPLACED, start, size, 0);
	return mapping;
}

PIN_EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
