/* file.h - files without stdio.
 *
 * These make raw system calls: libc's wrappers are cancellation points, and a
 * thread must not be cancelled inside malloc. */
#ifndef PIN_FILE_H
#define PIN_FILE_H

#include "base/compiler.h"

#include <fcntl.h>

int pin_open(const char *path, int flags);
int pin_open_with_mode(const char *path, int flags, mode_t mode);
void pin_close(int fd);

/* These raise no signal: a broken pipe or a file too large is only an error. */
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

/* Runs `work`, which may open files but must leave none open.  If the process has no descriptor to
 * spare, it runs on a copy of the table.  False if not even that can be had. */
bool pin_with_descriptors(void (*work)(void *), void *arg);

/* The copy takes a thread, which the settings may forbid. */
extern atomic_bool pin_may_start_threads;

#endif
