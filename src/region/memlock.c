/* memlock.c - mlock, and what to say when the limit refuses it. */
#include "region/memlock.h"

#include "base/diag.h"
#include "base/file.h"
#include "base/kernel.h"
#include "base/settings.h"
#include "base/text.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t pin_memlock_soft_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
		return SIZE_MAX;
	return limit.rlim_cur;
}

/* The capability counts only in the first user namespace, which has a fixed inode. */
static bool may_be_exempt(void)
{
	static const ino_t first_namespace = 0xeffffffd;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat users;

	if (syscall(SYS_capget, &header, sets) == 0 && !(sets[0].effective >> CAP_IPC_LOCK & 1))
		return false;
	/* A number that is no namespace's comes from a kernel that only imitates Linux. */
	return stat("/proc/self/ns/user", &users) != 0 || users.st_ino <= first_namespace;
}

/* gVisor has no VmLck. */
static void read_locked(void *kib)
{
	if (!pin_read_sum("/proc/self/status", PIN_KEYS("VmLck:"), kib))
		pin_read_sum("/proc/self/smaps", PIN_KEYS("Locked:"), kib);
}

size_t pin_memlock_in_use(void)
{
	size_t kib = 0;

	pin_with_descriptors(read_locked, &kib);
	return kib * PIN_KIB;
}

bool pin_memlock_refuse(int code, size_t bytes, struct pin_error *error)
{
	size_t limit = pin_memlock_soft_limit();
	size_t in_use = pin_memlock_in_use();

	if (code == EAGAIN || bytes <= pin_excess(limit, in_use))
		return pin_refuse(error, PIN_CAUSE_MEMLOCK, "cannot lock %s: mlock: %s",
				  PIN_SIZE(bytes), pin_strerror(code));
	return pin_refuse(
		error, PIN_CAUSE_MEMLOCK,
		"cannot lock %s: the memlock limit is %s and %s is in use; " PIN_MEMLOCK_REMEDY,
		PIN_SIZE(bytes), PIN_SIZE(limit), PIN_SIZE(in_use));
}

size_t pin_memlock_limit(void)
{
	size_t limit = pin_memlock_soft_limit();

	return limit == SIZE_MAX || may_be_exempt() ? SIZE_MAX : limit;
}

bool pin_memlock_may_fit(size_t bytes, struct pin_error *error)
{
	size_t limit = pin_memlock_limit();

	return limit == SIZE_MAX || bytes <= pin_excess(limit, pin_memlock_in_use()) ||
	       pin_memlock_refuse(ENOMEM, bytes, error);
}

bool pin_memlock(char *base, size_t size, bool on_fault, struct pin_error *error)
{
	int code = (on_fault ? pin_sys_lock_on_fault : pin_sys_lock)(base, size);

	if (code == 0)
		return true;
	pin_sys_unlock(base, size);
	return pin_memlock_refuse(code, size, error);
}

bool pin_memlock_accept_unlocked(const struct pin_error *error)
{
	if (pin_settings()->strict)
		return false;
	pin_downgrade(error,
		      "the GPU can use the memory, but its driver does not keep it resident");
	return true;
}
