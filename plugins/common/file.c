/* file.c - read a small file of sysfs or procfs. */
#include "common.h"

#include <fcntl.h>
#include <unistd.h>

bool plugin_read_file(const char *path, char *text, size_t size)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return false;
	ssize_t length = read(file, text, size - 1);

	close(file);
	text[length > 0 ? length : 0] = '\0';
	return length > 0;
}
