/* own-malloc.c - an executable with an allocator of its own, which has no reallocarray. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(16) char arena[1 << 20];
static size_t used;

void *malloc(size_t size)
{
	char *block = arena + used;

	used += size / 16 * 16 + 16;
	return used <= sizeof(arena) ? block : NULL;
}

void *calloc(size_t count, size_t size)
{
	return malloc(count * size);
}

void *realloc(void *old, size_t size)
{
	void *block = malloc(size);

	return old && block ? memmove(block, old, size) : block;
}

void free(void *block)
{
	if (block && (uintptr_t)block - (uintptr_t)arena >= sizeof(arena))
		abort();
}

int main(void)
{
	void *volatile block = reallocarray(NULL, 3, 8);
	void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);

	free(block);
	/* Its free might pass blocks on to glibc, so libc's table must not lead to the replacement.
	 */
	return dlsym(libc, "malloc") != dlsym(libc, "__libc_malloc");
}
