/* file.c - files without stdio. */
#include "base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LINE_SIZE = 768, READ_SIZE = 1024, LOWEST_KEPT_FD = 100 };

int pin_open(const char *path, int flags)
{
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0666);
}

void pin_close(int fd)
{
	syscall(SYS_close, fd);
}

/* write ignores the offset. */
static bool write_whole(long call, int fd, const char *data, size_t size, size_t offset)
{
	for (size_t done = 0; done < size;) {
		long written = syscall(call, fd, data + done, size - done, offset + done);

		if (written > 0)
			done += (size_t)written;
		else if (written == 0 || errno != EINTR)
			return false;
	}
	return true;
}

bool pin_write(int fd, const void *data, size_t size)
{
	return write_whole(SYS_write, fd, data, size, 0);
}

bool pin_write_at(int fd, const void *data, size_t size, size_t offset)
{
	return write_whole(SYS_pwrite64, fd, data, size, offset);
}

bool pin_read_lines(const char *path, bool (*visit)(char *line, void *arg), void *arg)
{
	char data[READ_SIZE] = "";
	char line[LINE_SIZE];
	size_t length = 0;
	bool wanted = true;
	long got = 0;
	int fd = pin_open(path, O_RDONLY);

	if (fd < 0)
		return false;
	while (wanted && (got = syscall(SYS_read, fd, data, sizeof(data))) > 0) {
		for (long i = 0; wanted && i < got; i++) {
			if (data[i] == '\n') {
				line[length] = '\0';
				length = 0;
				wanted = visit(line, arg);
			} else if (length < sizeof(line) - 1) {
				line[length++] = data[i];
			}
		}
	}
	pin_close(fd);
	return got >= 0;
}

struct summing {
	const char *const *keys;
	size_t sum;
	bool found;
};

static bool add_line(char *line, void *arg)
{
	struct summing *summing = arg;

	for (const char *const *key = summing->keys; *key; key++) {
		const char *match = strstr(line, *key);
		char *end;

		if (!match || (match != line && match[-1] != ' '))
			continue;
		match += strlen(*key);
		size_t number = strtoull(match, &end, 10);

		if (end != match) {
			summing->sum += number;
			summing->found = true;
		}
	}
	return true;
}

bool pin_read_sum(const char *path, const char *const keys[], size_t *sum)
{
	struct summing summing = { .keys = keys };

	if (!pin_read_lines(path, add_line, &summing) || !summing.found)
		return false;
	*sum = summing.sum;
	return true;
}

bool pin_keep_file(struct pin_kept_file *kept, int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return false;
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_KEPT_FD);

	if (copy < 0)
		copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	*kept = (struct pin_kept_file){ copy >= 0, copy, status.st_dev, status.st_ino };
	return kept->is_open;
}

bool pin_kept_file_is_intact(const struct pin_kept_file *kept)
{
	struct stat status;

	return kept->is_open && fstat(kept->fd, &status) == 0 && status.st_dev == kept->device &&
	       status.st_ino == kept->inode;
}

void pin_drop_file(struct pin_kept_file *kept)
{
	if (pin_kept_file_is_intact(kept))
		pin_close(kept->fd);
	kept->is_open = false;
}
