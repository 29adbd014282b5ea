/* kernel.c - the system calls that make a region.
 *
 * mlock goes through syscall(), because sanitizers replace libc's with a no-op,
 * and the NUMA calls do so to keep libnuma, which calls malloc, off these paths.  Whatever unmaps
 * or discards goes through libc, where MPI libraries watch for it to keep their registrations true.
 */
#include "base/kernel.h"

#include "base/trace.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The kernel takes one more than the number of bits. */
#define MASK_BITS (PIN_MAX_NODES + 1UL)

enum { ON_FAULT = 1 }; /* MLOCK_ONFAULT, which not every C library has */

/* Records a call that returned `result`, and turns that into an errno value. */
static PIN_PRINTF(4, 5) int finish(uint64_t begin, long result, const char *function,
				   const char *format, ...)
{
	int code = result < 0 ? errno : 0;
	va_list args;

	va_start(args, format);
	pin_trace_call(&pin_kernel_calls, begin, "kernel", function, -code, format, args);
	va_end(args);
	return code;
}

#define TRACED(call, ...)                         \
	({                                        \
		uint64_t begin = pin_now();       \
		finish(begin, call, __VA_ARGS__); \
	})

static int map(char **base, size_t size, int protection, int flags)
{
	uint64_t begin = pin_now();

	*base = mmap(*base, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
	return finish(begin, *base == MAP_FAILED ? -1 : 0, "mmap", "address=%p size=%zu flags=%#x",
		      (void *)*base, size, (unsigned int)flags);
}

int pin_sys_map(char **base, size_t lead, size_t size, size_t alignment, size_t slack, int flags)
{
	char *start = NULL;
	int code = map(&start, lead + size + slack, PROT_READ | PROT_WRITE, flags);

	if (code)
		return code;
	/* The kernel maps downward, so the top is next to a neighbour. */
	*base = pin_align_down(start + lead + slack, alignment);
	size_t before = (size_t)(*base - lead - start);

	pin_sys_unmap(start, before);
	pin_sys_unmap(*base + size, slack - before);
	return 0;
}

int pin_sys_map_file(char **base, size_t size, int protection, int fd)
{
	uint64_t begin = pin_now();

	*base = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
	return finish(begin, *base == MAP_FAILED ? -1 : 0, "mmap", "address=%p size=%zu flags=%#x",
		      (void *)*base, size, MAP_SHARED);
}

static int unmap(void *base, size_t size)
{
	return TRACED(munmap(base, size), "munmap", "address=%p size=%zu", base, size);
}

void pin_sys_unmap(void *base, size_t size)
{
	if (size == 0 || unmap(base, size) == 0)
		return;
	/* Splitting a mapping can fail.  Give back the pages, if not their addresses. */
	pin_sys_unlock(base, size);
	if (unmap(base, size) != 0)
		pin_sys_advise(base, size, MADV_DONTNEED);
}

int pin_sys_occupy(void *base, size_t size, int protection)
{
	char *start = base;
	int code = map(&start, size, protection, MAP_NORESERVE);

	if (code || start == base)
		return code;
	pin_sys_unmap(start, size);
	return EEXIST;
}

int pin_sys_renew(void *base, size_t size)
{
	char *start = base;

	return map(&start, size, PROT_READ | PROT_WRITE, MAP_FIXED);
}

int pin_sys_remap(void *base, size_t size, void *to, size_t new_size)
{
	int flags = to == base ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED;

	return TRACED(mremap(base, size, new_size, flags, to) == MAP_FAILED ? -1 : 0, "mremap",
		      "address=%p size=%zu to=%p new_size=%zu", base, size, to, new_size);
}

int pin_sys_remap_anywhere(char **base, size_t size, size_t new_size)
{
	char *moved;
	int code = TRACED(
		(moved = mremap(*base, size, new_size, MREMAP_MAYMOVE)) == MAP_FAILED ? -1 : 0,
		"mremap", "address=%p size=%zu new_size=%zu", (void *)*base, size, new_size);

	*base = code ? *base : moved;
	return code;
}

int pin_sys_protect(void *base, size_t size, int protection)
{
	return TRACED(syscall(SYS_mprotect, base, size, protection), "mprotect",
		      "address=%p size=%zu protection=%d", base, size, protection);
}

int pin_sys_advise(void *base, size_t size, int advice)
{
	return TRACED(madvise(base, size, advice), "madvise", "address=%p size=%zu advice=%d", base,
		      size, advice);
}

int pin_sys_lock(const void *base, size_t size)
{
	return TRACED(syscall(SYS_mlock, base, size), "mlock", "address=%p size=%zu", base, size);
}

/* Some sandboxes and emulators have only mlock, which locks the same pages sooner. */
int pin_sys_lock_on_fault(const void *base, size_t size)
{
	int code = TRACED(syscall(SYS_mlock2, base, size, ON_FAULT), "mlock2",
			  "address=%p size=%zu", base, size);

	return code == ENOSYS || code == EPERM ? pin_sys_lock(base, size) : code;
}

int pin_sys_unlock(const void *base, size_t size)
{
	return TRACED(syscall(SYS_munlock, base, size), "munlock", "address=%p size=%zu", base,
		      size);
}

/* With MS_ASYNC, msync only checks. */
bool pin_sys_is_mapped(const void *base, size_t size)
{
	return syscall(SYS_msync, base, size, MS_ASYNC) == 0;
}

bool pin_sys_has_locked(const void *base, size_t size)
{
	return syscall(SYS_msync, base, size, MS_ASYNC | MS_INVALIDATE) != 0 && errno == EBUSY;
}

/* This call compares the word, and then wakes and moves no waiter. */
bool pin_sys_can_read(const void *word)
{
	return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0UL, word, 0) >= 0 ||
	       errno != EFAULT;
}

int pin_sys_bind(void *base, size_t size, const struct pin_policy *policy)
{
	return TRACED(
		syscall(SYS_mbind, base, size, policy->mode, policy->nodes.bits, MASK_BITS, 0U),
		"mbind", "address=%p size=%zu mode=%d nodes=%#lx", base, size, policy->mode,
		policy->nodes.bits[0]);
}

int pin_sys_get_policy(struct pin_policy *policy)
{
	*policy = (struct pin_policy){ .mode = MPOL_DEFAULT };
	if (syscall(SYS_get_mempolicy, &policy->mode, policy->nodes.bits, MASK_BITS, NULL, 0UL))
		return errno;
	return 0;
}

int pin_sys_set_policy(const struct pin_policy *policy)
{
	return TRACED(syscall(SYS_set_mempolicy, policy->mode, policy->nodes.bits, MASK_BITS),
		      "set_mempolicy", "mode=%d nodes=%#lx", policy->mode, policy->nodes.bits[0]);
}

bool pin_policy_is_strict(const struct pin_policy *policy)
{
	return (policy->mode & ~MPOL_MODE_FLAGS) == MPOL_BIND;
}

int pin_sys_node_of(const void *address)
{
	int node = -1;

	syscall(SYS_get_mempolicy, &node, NULL, 0UL, address,
		(unsigned long)(MPOL_F_NODE | MPOL_F_ADDR));
	return node;
}

int pin_sys_current_node(void)
{
	unsigned int cpu;
	unsigned int node;
#ifdef HAVE_GETCPU
	long result = getcpu(&cpu, &node);
#else
	long result = syscall(SYS_getcpu, &cpu, &node, NULL);
#endif

	return result == 0 && node < PIN_MAX_NODES ? (int)node : -1;
}

/* Linux does from 5.9, and for hugetlb pages from 5.12.  gVisor gives an older release than that.
 * WSL's driver for GPUs pins in a way that no release heeds. */
bool pin_sys_fork_keeps_pins(void)
{
	struct utsname system = { 0 };
	char *rest;
	PIN_KEEP_ERRNO;

	uname(&system);
	unsigned long major = strtoul(system.release, &rest, 10);
	unsigned long minor = *rest ? strtoul(rest + 1, NULL, 10) : 0;

	return (major > 5 || (major == 5 && minor >= 12)) && !strcasestr(rest, "microsoft") &&
	       access("/dev/dxg", F_OK) != 0;
}

bool pin_sys_thread_has_ended(int process, int thread)
{
	return process == getpid() && syscall(SYS_tgkill, process, thread, 0) != 0 &&
	       errno == ESRCH;
}

static bool barrier_command(int command)
{
	return syscall(SYS_membarrier, command, 0U, 0) == 0;
}

bool pin_sys_fence_all_threads(void)
{
	return barrier_command(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
	       (barrier_command(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
		barrier_command(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
}
