/* driver-kernel.c - the kernel as the driver of mlock, and as all that is known of a stranger's
 * plugin.
 *
 * The system calls are raw, because sanitizers replace libc's mlock with a no-op. */
#include "tool/selftest/checks.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void open_nothing(void)
{
}

/* Unlike VmLck and mincore, this also tells the truth under gVisor. */
static bool is_locked(const char *page)
{
	return syscall(SYS_msync, page, pin_page_size(), MS_ASYNC | MS_INVALIDATE) != 0 &&
	       errno == EBUSY;
}

static bool is_resident(const char *page)
{
	unsigned char state = 0;

	return syscall(SYS_mincore, page, pin_page_size(), &state) != 0 || state & 1;
}

static enum pinning ask(const void *address, size_t size)
{
	const char *end = (const char *)address + size;
	size_t locked = 0;
	size_t pages = 0;

	for (const char *page = pin_align_down(address, pin_page_size()); page < end;
	     page += pin_page_size(), pages++)
		locked += is_locked(page) && is_resident(page);
	return locked == pages ? PINNED : locked ? PARTLY_PINNED : NOT_PINNED;
}

static void lock(void *address, size_t size)
{
	if (syscall(SYS_mlock, address, size) != 0)
		give_up("mlock failed: %s", strerror(errno));
}

static void unlock(void *address, size_t size)
{
	if (syscall(SYS_munlock, address, size) != 0)
		give_up("munlock failed: %s", strerror(errno));
}

/* With no device, the work is a flag that a callback reads. */
static atomic_bool is_stalled;

static void stall(void)
{
	is_stalled = true;
}

static bool resume(void)
{
	return atomic_exchange(&is_stalled, false);
}

static bool is_idle(void)
{
	return !is_stalled;
}

static int is_done(void *unused)
{
	(void)unused;
	return is_idle();
}

static int hold(const void *block)
{
	return pin_hold(block, is_done, NULL);
}

const struct driver kernel_driver = {
	.name = "mlock",
	.why_not = "mlock has no device",
	.open = open_nothing,
	.ask = ask,
	.pin = lock,
	.unpin = unlock,
	.stall = stall,
	.resume = resume,
	.is_idle = is_idle,
	.hold = hold,
};

static enum pinning ask_for_stranger(const void *address, size_t size)
{
	return subject->has_provider ? CANNOT_TELL : ask(address, size);
}

#define NOT_KNOWN "the self-test does not know this plugin's driver"

const struct driver unknown_driver = {
	.name = "unknown",
	.why_not = NOT_KNOWN,
	.why_blind = NOT_KNOWN,
	.open = open_nothing,
	.ask = ask_for_stranger,
};

#ifndef HAVE_HSA_HSA_EXT_AMD_H
#define NOT_BUILT "the command was built without the HSA headers"

const struct driver hsa_driver = {
	.name = "hsa",
	.why_not = NOT_BUILT,
	.why_blind = NOT_BUILT,
	.open = open_nothing,
	.ask = ask_for_stranger,
};
#endif
