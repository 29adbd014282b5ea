/* worker-malloc.c - the heaps of the plain worker: the process's malloc, and no allocator at all.
 */
#include "bare.h"
#include "worker.h"

#include "tool/workloads/harness.h"

#include <dlfcn.h>
#include <stdlib.h>

static void fill_barely(void **blocks, const struct step *steps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		blocks[i] = pin_barely(steps[i].size);
}

static const struct heap bare_heap = { .name = "bare", .fill = fill_barely };

/* Or glibc would be measured under a peer's name. */
static __attribute__((constructor)) void check_preload(void)
{
	const char *preload = getenv("LD_PRELOAD");
	void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);

	if (preload && *preload && dlsym(RTLD_DEFAULT, "malloc") == dlsym(libc, "__libc_malloc"))
		give_up("%s does not replace malloc", preload);
}

const struct heap *const worker_heaps[] = { &malloc_heap, &bare_heap, NULL };
