/* mmap.c - notice that the program maps something over a block.
 *
 * munmap and mremap have no wrapper.  An MPI library patches the first definition that it finds,
 * and would then miss glibc's own calls to them. */
#include "preload/glibc.h"
#include "preload/set-up.h"

#include <pinalloc.h>
#include <sys/mman.h>
#include <sys/shm.h>

static void note_replaced(void *start, size_t size)
{
	if (!pin_map_area(start) || pin_malloc_pages(PIN_PAGES_REPLACED, start, size, 0) != 0)
		return;
#if PIN_IS_ON_USE
	pin_unregister_replaced(start);
#endif
}

PIN_EXPORT void *mmap(void *start, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *mapping = pin_glibc_mmap(start, size, protection, flags, fd, offset);

	if (flags & MAP_FIXED && mapping != MAP_FAILED)
		note_replaced(start, size);
	return mapping;
}

PIN_EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

PIN_EXPORT void *shmat(int id, const void *start, int flags)
{
	void *mapping = pin_glibc_shmat(id, start, flags);
	struct shmid_ds status;

	if (flags & SHM_REMAP && mapping != MAP_FAILED && shmctl(id, IPC_STAT, &status) == 0)
		note_replaced(mapping, status.shm_segsz);
	return mapping;
}
