/* misbehave.c - a user's program with the bug that its arguments name, for lib.sh.
 *
 * Usage: misbehave BUG SIZE, where the bug "none" uses the block rightly. */
#include <pinalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_done(void *unused)
{
	(void)unused;
	return 1;
}

static char *filled(char *block, size_t size)
{
	if (!block) {
		fprintf(stderr, "%s\n", pin_last_error());
		exit(EXIT_FAILURE);
	}
	return memset(block, 1, size);
}

/* Returns the byte that the bug touches. */
static volatile char *set_up(const char *bug, size_t size)
{
	pin_allocator_t *allocator = pin_init_allocator(0, NULL);
	char *block = filled(pin_alloc(size, allocator), size);

	filled(pin_alloc(size, allocator), size); /* a live neighbour hides no overrun */
	if (strcmp(bug, "overrun") == 0)
		return block + size;
	if (strcmp(bug, "overrun-after-shrinking") == 0)
		return filled(pin_realloc(block, size - 1, NULL), size - 1) + size - 1;
	if (strcmp(bug, "none") == 0)
		return filled(pin_realloc(block, size + 1, NULL), size + 1) + size;
	if (strcmp(bug, "use-after-hold") == 0)
		pin_hold(block, is_done, NULL);
	if (strcmp(bug, "use-after-destroy") == 0)
		pin_destroy_allocator(allocator);
	else
		pin_free(block);
	pin_wait_holds();
	return block;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return EXIT_FAILURE;
	volatile char *byte = set_up(argv[1], strtoul(argv[2], NULL, 10));

	fputs("set up\n", stderr);
	*byte = 2;
	return EXIT_SUCCESS;
}
