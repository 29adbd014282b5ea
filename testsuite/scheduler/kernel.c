/* kernel.c - a table of the arena's pages, and the system calls that the product makes.
 *
 * Each call is a point for the scheduler. */
#include "kernel.h"

#include "base/kernel.h"
#include "races.h"
#include "scheduler.h"

#include <linux/futex.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#define PAGE ((size_t)getpagesize())
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define READ_WRITE (PROT_READ | PROT_WRITE)

enum page_state { UNMAPPED, MAPPED, LOCKED };

static char *arena;
static uint8_t states[ARENA_SIZE / 4096];
static size_t locked_pages;
static size_t memlock_limit = SIZE_MAX;
static bool has_membarrier;

void kernel_configure(size_t limit, bool offers_membarrier)
{
	memlock_limit = limit;
	has_membarrier = offers_membarrier;
}

static int refuse(int code)
{
	errno = code;
	return -1;
}

size_t kernel_offset_of(const void *address)
{
	size_t offset = (uintptr_t)address - (uintptr_t)arena;

	expect(offset <= ARENA_SIZE);
	return offset;
}

struct pages {
	uint8_t *states;
	size_t count;
};

static struct pages pages_under(const void *address, size_t size)
{
	size_t first = kernel_offset_of(address) / PAGE;
	size_t end = pin_round_up(kernel_offset_of((const char *)address + size), PAGE) / PAGE;

	return (struct pages){ states + first, end - first };
}

static size_t count_pages(struct pages pages, enum page_state state)
{
	size_t count = 0;

	for (size_t i = 0; i < pages.count; i++)
		count += pages.states[i] == state;
	return count;
}

static void set_pages(struct pages pages, enum page_state state)
{
	locked_pages += (state == LOCKED ? pages.count : 0) - count_pages(pages, LOCKED);
	memset(pages.states, state, pages.count);
}

bool kernel_has_mapped(const void *address, size_t size)
{
	return count_pages(pages_under(address, size), UNMAPPED) == 0;
}

bool kernel_has_locked(const void *address, size_t size)
{
	return count_pages(pages_under(address, size), LOCKED) == pages_under(address, size).count;
}

size_t kernel_locked_bytes(void)
{
	return locked_pages * PAGE;
}

static bool is_vacant(const char *start, size_t size)
{
	return size <= ARENA_SIZE - kernel_offset_of(start) &&
	       count_pages(pages_under(start, size), UNMAPPED) == pages_under(start, size).count;
}

static bool may_lock(size_t more_pages)
{
	return (locked_pages + more_pages) * PAGE <= memlock_limit;
}

/* The highest that there is, as Linux chooses, so that freed addresses soon come back. */
static char *find_gap(size_t size)
{
	size_t run = 0;

	if (!arena) {
		char *room = mmap(NULL, 2 * ARENA_SIZE, READ_WRITE, ANONYMOUS, -1, 0);

		expect(room != MAP_FAILED);
		arena = pin_align_up(room, ARENA_SIZE);
		madvise(arena, ARENA_SIZE, MADV_NOHUGEPAGE);
	}
	for (size_t page = ARENA_SIZE / PAGE; page-- > 0;) {
		run = states[page] == UNMAPPED ? run + PAGE : 0;
		if (run >= size)
			return arena + page * PAGE;
	}
	fail("the arena is full");
}

static void discard(void *start, size_t size)
{
	expect(madvise(start, size, MADV_DONTNEED) == 0);
	races_forget(start, size);
}

void *simulated_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	expect(fd == -1 && offset == 0 && (protection == READ_WRITE || protection == PROT_NONE));
	may_switch(CALLER);
	char *start = flags & MAP_FIXED || (hint && is_vacant(hint, size)) ? hint : find_gap(size);

	if (flags & MAP_FIXED)
		discard(start, size);
	set_pages(pages_under(start, size), MAPPED);
	return start;
}

char *kernel_map(size_t size)
{
	return simulated_mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0);
}

/* Linux allows a hole in the range, but the product would be unmapping what may be another's. */
int simulated_munmap(void *start, size_t size)
{
	may_switch(CALLER);
	expect(kernel_has_mapped(start, size));
	discard(start, size);
	set_pages(pages_under(start, size), UNMAPPED);
	return 0;
}

/* The product only ever grows a mapping with this. */
void *simulated_mremap(void *start, size_t size, size_t new_size, int flags, ...)
{
	va_list args;

	may_switch(CALLER);
	expect(new_size >= size && kernel_has_mapped(start, size));
	enum page_state state = *pages_under(start, size).states;
	char *to = start;

	va_start(args, flags);
	if (flags & MREMAP_FIXED)
		to = va_arg(args, char *);
	else if (!is_vacant(to + size, new_size - size))
		to = flags & MREMAP_MAYMOVE ? find_gap(new_size) : NULL;
	va_end(args);
	if (!to || (state == LOCKED && !may_lock((new_size - size) / PAGE))) {
		refuse(to ? EAGAIN : ENOMEM);
		return MAP_FAILED;
	}
	if (to != start) {
		memcpy(to, start, size);
		discard(start, size);
		set_pages(pages_under(start, size), UNMAPPED);
	}
	set_pages(pages_under(to, new_size), state);
	return to;
}

int simulated_madvise(void *start, size_t size, int advice)
{
	may_switch(CALLER);
	if (!kernel_has_mapped(start, size))
		return refuse(ENOMEM);
	if (advice == MADV_DONTNEED && count_pages(pages_under(start, size), LOCKED) > 0)
		return refuse(EINVAL);
	if (advice == MADV_DONTNEED || advice == PIN_MADV_DONTNEED_LOCKED)
		discard(start, size);
	return 0;
}

int simulated_mincore(void *start, size_t size, unsigned char *is_resident)
{
	struct pages pages = pages_under(start, size);

	for (size_t i = 0; i < pages.count; i++)
		is_resident[i] = pages.states[i] == LOCKED;
	return 0;
}

static int set_locked(const void *start, size_t size, bool is_locked)
{
	struct pages pages = pages_under(start, size);

	if (!kernel_has_mapped(start, size) || (is_locked && !may_lock(count_pages(pages, MAPPED))))
		return refuse(ENOMEM);
	set_pages(pages, is_locked ? LOCKED : MAPPED);
	return 0;
}

static int unlock_all(void)
{
	for (size_t page = 0; page < sizeof(states); page++)
		states[page] = states[page] == LOCKED ? MAPPED : states[page];
	locked_pages = 0;
	return 0;
}

static int check_mapping(const void *start, size_t size, int flags)
{
	if (flags & MS_INVALIDATE && count_pages(pages_under(start, size), LOCKED) > 0)
		return refuse(EBUSY);
	return kernel_has_mapped(start, size) ? 0 : refuse(ENOMEM);
}

static int futex(const void *word, int operation, uint32_t value, const struct timespec *timeout)
{
	if ((operation & FUTEX_CMD_MASK) == FUTEX_WAKE) {
		wake(word, (int)value);
		return 0;
	}
	uint64_t deadline = timeout ? simulated_now() + (uint64_t)timeout->tv_sec * PIN_SECOND +
					      (uint64_t)timeout->tv_nsec
				    : PIN_FOREVER;

	return sleep_while(word, value, deadline) ? 0 : refuse(ETIMEDOUT);
}

/* The trace is the one file that exists. */
static bool exists(const char *path)
{
	return strncmp(path, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0;
}

long simulated_syscall(long number, ...)
{
	uintptr_t args[4];
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < PIN_COUNT_OF(args); i++)
		args[i] = va_arg(list, uintptr_t);
	va_end(list);
	may_switch(CALLER);
	switch (number) {
	case SYS_futex:
		return futex((void *)args[0], (int)args[1], (uint32_t)args[2], (void *)args[3]);
	case SYS_membarrier: /* there is no store buffer here: see testsuite/model */
		return has_membarrier ? 0 : refuse(ENOSYS);
	case SYS_gettid:
		return 1 + current_thread();
	case SYS_mlock:
	case SYS_mlock2:
	case SYS_munlock:
		return set_locked((void *)args[0], args[1], number != SYS_munlock);
	case SYS_munlockall:
		return unlock_all();
	case SYS_msync:
		return check_mapping((void *)args[0], args[1], (int)args[2]);
	case SYS_capget: /* the caller's zeroes say that it has no capability */
	case SYS_get_mempolicy:
	case SYS_mprotect:
		return 0;
	case SYS_openat:
		return exists((char *)args[1]) ? syscall(number, args[0], args[1], args[2], args[3])
					       : refuse(ENOENT);
	case SYS_close:
	case SYS_pwrite64:
	case SYS_read:
	case SYS_write:
		return syscall(number, args[0], args[1], args[2], args[3]);
	default:
		fail("system call %ld is not simulated", number);
	}
}

int simulated_clock_gettime(clockid_t clock, struct timespec *time)
{
	(void)clock;
	*time = (struct timespec){ (time_t)(simulated_now() / PIN_SECOND),
				   (long)(simulated_now() % PIN_SECOND) };
	return 0;
}

int simulated_getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
	expect(resource == RLIMIT_MEMLOCK);
	*limit = (struct rlimit){ memlock_limit, memlock_limit };
	return 0;
}
