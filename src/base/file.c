/* file.c - files without stdio. */
#include "base/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOWEST_KEPT_FD = 100 };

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

bool pin_next_line(struct pin_line *line)
{
	for (size_t length = 0; line->fd >= 0; line->next++) {
		if (line->next == line->end) {
			long got = syscall(SYS_read, line->fd, line->ahead, sizeof(line->ahead));

			if (got <= 0)
				break;
			line->next = 0;
			line->end = (size_t)got;
		}
		if (line->ahead[line->next] == '\n') {
			line->next++;
			line->text[length] = '\0';
			return true;
		}
		if (length < sizeof(line->text) - 1)
			line->text[length++] = line->ahead[line->next];
	}
	return false;
}

void pin_end_lines(const struct pin_line *line)
{
	if (line->fd >= 0)
		pin_close(line->fd);
}

bool pin_read_sum(const char *path, const char *const keys[], size_t *sum)
{
	bool is_found = false;

	pin_for_each_line(line, path) {
		for (const char *const *key = keys; *key; key++) {
			const char *match = strstr(line.text, *key);
			char *end;

			if (!match || (match != line.text && match[-1] != ' '))
				continue;
			match += strlen(*key);
			size_t number = strtoull(match, &end, 10);

			if (end != match) {
				*sum = is_found ? *sum + number : number;
				is_found = true;
			}
		}
	}
	return is_found;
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
