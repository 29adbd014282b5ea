/* plain.c - a program that knows nothing of pinalloc.  It mallocs each size that
 * it is given, and prints what the kernel says of the block. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *kernel_view(char *block)
{
	char *page = block - (uintptr_t)block % (uintptr_t)sysconf(_SC_PAGESIZE);

	/* Invalidating is refused exactly where pages are locked. */
	return msync(page, 1, MS_ASYNC | MS_INVALIDATE) == 0 ? "pageable" : "locked";
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *block = malloc(strtoull(argv[i], NULL, 10));

		printf("%s %s\n", argv[i], block ? kernel_view(block) : "refused");
		free(block);
	}
	return 0;
}
