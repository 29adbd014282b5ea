/* inject.c - the wrappers that fail.
 *
 * The library's objects are linked into the test with the linker's --wrap, so libc, the
 * sanitizers and the plugins keep the real functions. */
#include "inject.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_METADATA_MAPPINGS = 4096 };

const struct fault faults[] = {
	{ "mmap", ENOMEM, true },
	/* Records are cut from large mappings, so any of them may be the one that needs mmap. */
	{ "pin_meta_alloc", ENOMEM, true },
	{ "munmap", ENOMEM, true },
	{ "madvise", ENOMEM, true },
	{ "madvise", EINVAL, true },
	{ "mlock", ENOMEM, true },
	{ "mlock", EAGAIN, true },
	{ "munlock", ENOMEM, true },
	{ "msync", ENOMEM, true },
	{ "mincore", EAGAIN, true },
	{ "mbind", ENOMEM, false },
	{ "get_mempolicy", EPERM, true },
	{ "set_mempolicy", ENOMEM, false },
	{ "membarrier", ENOSYS, true },
	{ "futex", EINTR, true },
	{ "getcpu", ENOSYS, false },
	{ "sched_getcpu", ENOSYS, false },
	{ "sched_getaffinity", EINVAL, false },
	{ "getrlimit", EPERM, true },
	{ "capget", EPERM, false },
	{ "sysinfo", EPERM, true },
	{ "prctl", EPERM, false },
	{ "access", EACCES, true },
	{ "openat", EMFILE, true },
	{ "read", EIO, true },
	{ "write", EINTR, true },
	{ "pwrite64", ENOSPC, true },
	{ "close", EIO, true },
	{ "fstat", EIO, true },
	{ "stat", EIO, false },
	{ "fallocate", ENOSPC, true },
	{ "fallocate", EOPNOTSUPP, true },
	{ "fstatfs", EIO, true },
	{ "readlink", EIO, false },
	{ "fcntl", EMFILE, false },
	{ "flock", ENOLCK, true },
	{ "ftruncate", EIO, true },
	{ "mremap", ENOMEM, false },
	{ "mremap", EFAULT, false },
	{ "mprotect", ENOMEM, false },
	{ "pkey_mprotect", ENOSYS, false },
	{ "mlock2", ENOSYS, false },
	{ "mlock2", ENOMEM, false },
	{ "mlockall", EPERM, false },
	{ "munlockall", EPERM, false },
	{ "tgkill", EPERM, false },
	{ "clone", EAGAIN, false },
	{ "getcwd", ENOENT, false },
	{ "getdents64", EIO, false },
	{ "lseek", EIO, false },
	{ "rt_sigtimedwait", EPERM, false },
	{ "pthread_create", EAGAIN, true },
	{ "pthread_key_create", EAGAIN, true },
	{ "pthread_setspecific", ENOMEM, true },
};
const int fault_count = COUNT_OF(faults);

static struct {
	const struct fault *fault;
	int nth;
	bool persists;
	char description[96];
} order;

static atomic_bool is_armed;
static atomic_int uses;
static int *most_uses; /* shared with the parent */

static _Atomic size_t region_bytes;
static _Atomic long records;
static _Atomic(void *) metadata[MOST_METADATA_MAPPINGS];

static bool is_due(const char *call)
{
	if (!is_armed || !is_failing(call))
		return false;
	int use = ++uses;

	if (use < order.nth || (use > order.nth && !keeps_failing(call)))
		return false;
	errno = order.fault->error;
	return true;
}

#define WRAP(name, failure, parameters, arguments)                          \
	WRAPPER(int, name, parameters)                                      \
	{                                                                   \
		return is_due(#name) ? (failure) : __real_##name arguments; \
	}

WRAP(madvise, -1, (void *base, size_t size, int advice), (base, size, advice))
WRAP(mincore, -1, (void *base, size_t size, unsigned char *pages), (base, size, pages))
WRAP(getcpu, -1, (unsigned int *cpu, unsigned int *node), (cpu, node))
WRAP(sched_getcpu, -1, (void), ())
WRAP(sched_getaffinity, -1, (pid_t task, size_t size, cpu_set_t *cpus), (task, size, cpus))
WRAP(getrlimit, -1, (int resource, struct rlimit *limit), (resource, limit))
WRAP(sysinfo, -1, (struct sysinfo * machine), (machine))
WRAP(prctl, -1, (int option, unsigned long value), (option, value))
WRAP(access, -1, (const char *path, int mode), (path, mode))
WRAP(fstat, -1, (int fd, struct stat *status), (fd, status))
WRAP(fallocate, -1, (int fd, int mode, off_t start, off_t size), (fd, mode, start, size))
WRAP(fstatfs, -1, (int fd, struct statfs *status), (fd, status))
WRAP(stat, -1, (const char *path, struct stat *status), (path, status))
WRAP(fcntl, -1, (int fd, int command, long value), (fd, command, value))
WRAP(clone, -1, (int (*run)(void *), void *stack, int flags, void *arg), (run, stack, flags, arg))
WRAP(flock, -1, (int fd, int operation), (fd, operation))
WRAP(ftruncate, -1, (int fd, off_t size), (fd, size))
WRAP(pthread_create, errno,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*body)(void *), void *arg),
     (thread, attributes, body, arg))
WRAP(pthread_key_create, errno, (pthread_key_t * key, void (*end)(void *)), (key, end))
WRAP(pthread_setspecific, errno, (pthread_key_t key, const void *value), (key, value))

WRAPPER(off_t, lseek, (int fd, off_t offset, int whence))
{
	return is_due("lseek") ? -1 : __real_lseek(fd, offset, whence);
}

WRAPPER(ssize_t, readlink, (const char *path, char *target, size_t size))
{
	return is_due("readlink") ? -1 : __real_readlink(path, target, size);
}

static bool replace_metadata(void *old, void *new)
{
	for (int i = 0; i < MOST_METADATA_MAPPINGS; i++) {
		void *found = old;

		if (metadata[i] == old && atomic_compare_exchange_strong(&metadata[i], &found, new))
			return true;
	}
	return false;
}

/* Only metadata is both writable and not reserved. */
WRAPPER(void *, mmap, (void *hint, size_t size, int protection, int flags, int fd, off_t offset))
{
	void *base = is_due("mmap") ? MAP_FAILED
				    : __real_mmap(hint, size, protection, flags, fd, offset);

	if (base == MAP_FAILED)
		return base;
	if (!(flags & MAP_NORESERVE) || protection == PROT_NONE)
		region_bytes += size;
	else if (!replace_metadata(NULL, base))
		abort();
	return base;
}

WRAPPER(int, munmap, (void *base, size_t size))
{
	if (is_due("munmap"))
		return -1;
	if (!replace_metadata(base, NULL))
		region_bytes -= size;
	return __real_munmap(base, size);
}

/* A move takes the place of a mapping that has been counted. */
WRAPPER(void *, mremap, (void *base, size_t size, size_t new_size, int flags, void *to))
{
	void *moved =
		is_due("mremap") ? MAP_FAILED : __real_mremap(base, size, new_size, flags, to);

	if (moved != MAP_FAILED)
		region_bytes += (flags & MREMAP_FIXED ? 0 : new_size) - size;
	else if (flags & MREMAP_FIXED) /* the worse of what the kernel may do */
		__wrap_munmap(to, new_size);
	return moved;
}

static void (*awaited_action)(void);

void before_next_record(void (*action)(void))
{
	awaited_action = action;
}

WRAPPER(void *, pin_meta_alloc, (size_t size))
{
	void (*action)(void) = awaited_action;

	if (action) {
		awaited_action = NULL;
		action();
	}
	void *record = is_due("pin_meta_alloc") ? NULL : __real_pin_meta_alloc(size);

	records += record != NULL;
	return record;
}

WRAPPER(void, pin_meta_free, (void *record, size_t size))
{
	records -= record != NULL;
	__real_pin_meta_free(record, size);
}

static const char *name_of(long number)
{
#define NAME(call)       \
	case SYS_##call: \
		return #call
	switch (number) {
		NAME(capget);
		NAME(close);
		NAME(futex);
		NAME(get_mempolicy);
		NAME(mbind);
		NAME(membarrier);
		NAME(mlock);
		NAME(msync);
		NAME(munlock);
		NAME(openat);
		NAME(pwrite64);
		NAME(read);
		NAME(set_mempolicy);
		NAME(write);
		NAME(getcwd);
		NAME(getdents64);
		NAME(mlock2);
		NAME(mprotect);
		NAME(mlockall);
		NAME(munlockall);
		NAME(pkey_mprotect);
		NAME(rt_sigtimedwait);
		NAME(tgkill);
	default:
		return "";
	}
}

/* As in the kernel: a failed close has closed, an mlock that gives EAGAIN has locked, and a wake
 * cannot fail.  Six arguments arrive in registers whether or not the caller passed them. */
WRAPPER(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
	bool is_wake = number == SYS_futex && (b & FUTEX_CMD_MASK) == FUTEX_WAKE;

	if (is_wake || !is_due(name_of(number)))
		return __real_syscall(number, a, b, c, d, e, f);
	if (number == SYS_close || (number == SYS_mlock && errno == EAGAIN))
		__real_syscall(number, a, b, c, d, e, f);
	errno = order.fault->error;
	return -1;
}

void report_unmet(const char *condition)
{
	end_failing();
	fprintf(stderr, "%s: expected %s (last error: \"%s\")\n", order.description, condition,
		pin_last_error());
	_exit(EXIT_FAILURE);
}

bool is_page_locked(const void *address)
{
	long page = (long)((uintptr_t)address / page_size() * page_size());

	return __real_syscall(SYS_msync, page, 1, MS_ASYNC | MS_INVALIDATE, 0, 0, 0) != 0 &&
	       errno == EBUSY;
}

size_t mapped_region_bytes(void)
{
	return region_bytes;
}

long records_in_use(void)
{
	return records;
}

void begin_failing(void)
{
	region_bytes = 0;
	uses = 0;
	is_armed = true;
}

void end_failing(void)
{
	is_armed = false;
	if (*most_uses < uses)
		*most_uses = uses;
}

bool is_failing(const char *call)
{
	return strcmp(order.fault->call, call) == 0;
}

bool keeps_failing(const char *call)
{
	return is_failing(call) && order.persists;
}

static bool is_reached(int nth, bool persists, void (*trial)(void *), void *arg)
{
	order.nth = nth;
	order.persists = persists;
	snprintf(order.description, sizeof(order.description), "%s gives error %d %s use %d",
		 order.fault->call, order.fault->error, persists ? "from" : "at", nth);
	*most_uses = 0;
	pid_t child = fork();
	int status = 0;

	if (child == 0) {
		trial(arg);
		_exit(0);
	}
	ck_require(child > 0 && waitpid(child, &status, 0) == child && status == 0,
		   "%s: the trial ended with status %#x", order.description, status);
	return *most_uses >= nth;
}

int sweep(const struct fault *fault, void (*trial)(void *), void *arg)
{
	/* Each process is dear under ThreadSanitizer, and lasting failures add no threads. */
	bool tries_lasting = has_red_zones() || !has_sanitizer();
	int reached = 0;

	order.fault = fault;
	most_uses = most_uses ?: map_shared(sizeof(*most_uses));
	while (is_reached(reached + 1, false, trial, arg)) {
		reached++;
		/* What is interrupted is retried, so that would never end. */
		if (tries_lasting && *most_uses > reached && fault->error != EINTR)
			is_reached(reached, true, trial, arg);
	}
	return reached;
}
