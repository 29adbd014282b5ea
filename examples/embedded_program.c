/* embedded_program.c - a program for the runtime of embedded_runtime.c.
 *
 *   cc embedded_program.c -L. -lruntime */
#include "embedded_runtime.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

static void upload(const char *what, const void *source)
{
	dprintf(STDOUT_FILENO, "%s: %s\n", what, rt_upload(source, SIZE) ? "direct" : "staged");
}

int main(void)
{
	static char table[SIZE];
	char *block = rt_alloc(SIZE);
	char *buffer = rt_alloc_staging(SIZE);
	int status = 1;

	if (!block || !buffer || !rt_lock(table, SIZE))
		return 1;
	upload("a block", memset(block, 7, SIZE));
	upload("a locked table", table);
	if (!rt_unlock(table))
		return 1;
	upload("the table again", table);

	if (fork() == 0) {
		rt_free(buffer);
		upload("a child's block", rt_alloc(SIZE));
		_exit(block[0] != 7);
	}
	wait(&status);

	rt_shutdown();
	dprintf(STDOUT_FILENO, "after the shutdown the block has %d\n", block[SIZE - 1]);
	rt_free(block);
	rt_free(buffer);
	upload("a block after a restart", rt_alloc(SIZE));
	return status != 0;
}
