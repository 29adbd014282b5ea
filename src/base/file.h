/* file.h - files without stdio.
 *
 * These make raw system calls: libc's wrappers are cancellation points, and a
 * thread must not be cancelled inside malloc. */
#ifndef PIN_FILE_H
#define PIN_FILE_H

#include "base/compiler.h"

#include <fcntl.h>
#include <sys/types.h>

int pin_open(const char *path, int flags);
void pin_close(int fd);
bool pin_write(int fd, const void *data, size_t size);
bool pin_write_at(int fd, const void *data, size_t size, size_t offset);

struct pin_line {
	int fd;
	size_t next, end; /* of what has been read ahead */
	char ahead[1024];
	char text[768];
};

bool pin_next_line(struct pin_line *line);
void pin_end_lines(const struct pin_line *line);

/* Puts each line in `line.text`; a long one is cut.  A file that cannot be read has none. */
#define pin_for_each_line(line, path)                                                      \
	for (struct pin_line line                                                          \
	     __attribute__((cleanup(pin_end_lines))) = { .fd = pin_open(path, O_RDONLY) }; \
	     pin_next_line(&(line));)

/* Reads the sum of the numbers that follow any of `keys`, a list that ends with
 * NULL.  The empty key matches every line.  Returns false if none was found. */
bool pin_read_sum(const char *path, const char *const keys[], size_t *sum);
#define PIN_KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A descriptor that outlives the call that opened it.  The program may close it
 * and reuse its number, so it is checked before each use. */
struct pin_kept_file {
	bool is_open;
	int fd;
	dev_t device;
	ino_t inode;
};

/* Keeps a duplicate of `fd`, clear of the numbers that shells assign. */
bool pin_keep_file(struct pin_kept_file *kept, int fd);
bool pin_kept_file_is_intact(const struct pin_kept_file *kept);
void pin_drop_file(struct pin_kept_file *kept);

#endif
