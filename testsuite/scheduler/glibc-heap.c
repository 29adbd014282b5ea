/* glibc-heap.c - stands in for glibc's heap, and for src/preload/glibc.c, which finds that.
 *
 * Each block is a mapping in the arena, so its address is the same in every run. */
#include "kernel.h"
#include "libc.h"
#include "scheduler.h"

/* Just before the block. */
struct header {
	char *mapping;
	size_t mapped;
	size_t size;
};

static struct header *header_of(void *block)
{
	return (struct header *)block - 1;
}

void *simulated___libc_memalign(size_t alignment, size_t size)
{
	size_t mapped = sizeof(struct header) + alignment + size;
	char *mapping = kernel_map(mapped);
	char *block = pin_align_up(mapping + sizeof(struct header), alignment);

	*header_of(block) = (struct header){ mapping, mapped, size };
	return block;
}

void *simulated___libc_malloc(size_t size)
{
	return simulated___libc_memalign(_Alignof(max_align_t), size);
}

void *simulated___libc_calloc(size_t count, size_t size)
{
	return simulated___libc_malloc(count * size);
}

void simulated___libc_free(void *block)
{
	simulated_munmap(header_of(block)->mapping, header_of(block)->mapped);
}

void *simulated___libc_realloc(void *old, size_t size)
{
	void *block = simulated___libc_malloc(size);

	memcpy(block, old, pin_min(size, header_of(old)->size));
	simulated___libc_free(old);
	return block;
}

size_t pin_glibc_usable_size(void *block)
{
	return header_of(block)->size;
}

int pin_glibc_madvise(void *start, size_t size, int advice)
{
	return simulated_madvise(start, size, advice);
}

int pin_glibc_trim(size_t pad)
{
	(void)pad;
	return 0;
}

bool pin_glibc_checks_alignment(void)
{
	return true;
}

void pin_glibc_set_up(void)
{
}

int pin_glibc_redirection_error(void)
{
	return 0;
}
