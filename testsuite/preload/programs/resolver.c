/* resolver.c - use the malloc family while the loader is still relocating the program. */
#include <stdbool.h>
#include <stdlib.h>

static int succeed(void)
{
	return EXIT_SUCCESS;
}

static int fail(void)
{
	return EXIT_FAILURE;
}

static bool serves(size_t size)
{
	void *blocks[] = { malloc(size), calloc(1, size), aligned_alloc(64, size),
			   realloc(NULL, size) };
	bool is_good = true;

	for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++) {
		void *larger = blocks[i] ? realloc(blocks[i], 2 * size) : NULL;

		is_good = is_good && larger;
		free(larger ?: blocks[i]);
	}
	return is_good;
}

static __attribute__((used)) int (*resolve(void))(void)
{
	void *impossible = malloc((size_t)1 << 46);

	free(impossible);
	if (setenv("RESOLVED", "1", 1) != 0)
		return fail;
	for (size_t size = 64; size <= (size_t)1 << 21; size *= 8)
		if (!serves(size))
			return fail;
	return succeed;
}

int verdict(void) __attribute__((ifunc("resolve")));

int main(void)
{
	return verdict();
}
