/* file.c - files without stdio. */
#include "base/file.h"

#include "base/lock.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPARE_STACK (64 * PIN_KIB)
enum { SPARE_DESCRIPTORS = 8 };

int pin_open_with_mode(const char *path, int flags, mode_t mode)
{
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode);
}

int pin_open(const char *path, int flags)
{
	return pin_open_with_mode(path, flags, 0666);
}

void pin_close(int fd)
{
	syscall(SYS_close, fd);
}

/* Takes back the signal that a failed write has raised, unless the program had one coming. */
static void take_back(int signal, const sigset_t *pending_before)
{
	sigset_t raised;
	PIN_KEEP_ERRNO;

	sigemptyset(&raised);
	sigaddset(&raised, signal);
	if (!sigismember(pending_before, signal))
		syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){ 0 }, _NSIG / 8);
}

/* write ignores the offset. */
static bool write_whole(long call, int fd, const char *data, size_t size, size_t offset)
{
	sigset_t blocked, saved, pending;
	size_t done = 0;

	sigemptyset(&blocked);
	pending = blocked;
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigaddset(&blocked, SIGTTOU);
	if (pthread_sigmask(SIG_BLOCK, &blocked, &saved) != 0)
		return false;
	sigpending(&pending);
	for (long written = 1; done < size && (written > 0 || (written < 0 && errno == EINTR));) {
		written = syscall(call, fd, data + done, size - done, offset + done);
		done += written > 0 ? (size_t)written : 0;
	}
	if (done < size && (errno == EPIPE || errno == EFBIG))
		take_back(errno == EPIPE ? SIGPIPE : SIGXFSZ, &pending);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return done == size;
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

atomic_bool pin_may_start_threads = true;

struct errand {
	void (*work)(void *);
	void *arg;
	bool has_run;
};

static bool has_free_descriptor(void)
{
	int probe = pin_open("/", O_PATH);

	if (probe >= 0)
		pin_close(probe);
	return probe >= 0 || errno != EMFILE;
}

static int run_errand(void *arg)
{
	struct errand *errand = arg;

	for (int fd = 0; fd < SPARE_DESCRIPTORS; fd++)
		pin_close(fd);
	errand->has_run = has_free_descriptor();
	if (errand->has_run)
		errand->work(errand->arg);
	return 0;
}

/* The thread borrows our thread-local data while we sleep, as a child of vfork does.
 * ThreadSanitizer would take it for a fork, and be confused from then on. */
static PIN_COLD bool run_with_own_table(struct errand errand)
{
	char *stack =
		mmap(NULL, SPARE_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigset_t all, saved;

	if (stack == MAP_FAILED)
		return false;
	sigfillset(&all);
	if (pthread_sigmask(SIG_SETMASK, &all, &saved) == 0) {
		clone(run_errand, stack + SPARE_STACK,
		      CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK, &errand);
		pthread_sigmask(SIG_SETMASK, &saved, NULL);
	}
	munmap(stack, SPARE_STACK);
	return errand.has_run;
}

bool pin_with_descriptors(void (*work)(void *), void *arg)
{
	if (!has_free_descriptor())
		return pin_load(&pin_may_start_threads) && !__tsan_acquire &&
		       run_with_own_table((struct errand){ work, arg, false });
	work(arg);
	return true;
}
