/* kfd.h - how a test steers and inspects the stand-in for AMD's kernel driver.
 *
 * The real ROCr and HIP run over it.  Link testsuite/fakes/kfd/libkfd.la into a program, or name
 * KFD_FILE in LD_PRELOAD (after ASan's runtime, if there is one).  It answers for /dev/kfd, the
 * render nodes, libdrm and the driver's part of sysfs, all in memory, and hides the real ones.
 *
 * It reads these variables when a runtime first starts, so a test may call setenv() until then:
 *
 *   KFD_ABSENT=1           there is no /dev/kfd
 *   KFD_GPUS=N             gfx90a GPUs, up to 16 (2)
 *   KFD_NODES=N            NUMA nodes, up to 64 (1)
 *   KFD_FIRST_NODE=N       GPU g is attached to node (g + N) modulo KFD_NODES (0)
 *   KFD_EMPTY_NODES=mask   nodes without memory
 *   KFD_LONE_NODES=mask    nodes with no link to another, so only their own GPUs reach them
 *   KFD_NODE_BYTES=N       the memory of a node that is not empty (64 GiB)
 *   KFD_SVM=1              the GPUs have shared virtual memory, which ROCr 5.2 ignores
 *   KFD_FAIL=call:N[+]     as fail_nth(), or with + as fail_from(); call is open, register,
 *                          map, unmap or release
 *   KFD_ERROR=errno        what KFD_FAIL gives (ENOMEM)
 *   KFD_ALLOW_MUNMAP=1     a userptr's pages may be unmapped
 *   KFD_SKIP_KERNELS=1     a kernel that cannot be run only retires
 *   KFD_DROP_BLITS=1       a fault: so does every kernel, and those that copy move nothing
 *
 * These print "kfd: violation: ..." and abort: a driver call in the forked child of a process
 * that has opened the driver, munmap() of pages that a userptr has, and a GPU's access to an
 * address that is not mapped for it.  ROCr refuses most calls in a child before they get here.
 *
 * A thread plays the GPUs.  It moves data through the page table, for what a runtime gives to a
 * copy engine and for ROCr's own kernels that copy and fill.  No other GPU code runs.  So that no
 * copy is dropped in silence, any other kernel is a violation: a program's, and those of
 * hipMemset() and of HIP's copies within one GPU. */
#ifndef TEST_KFD_H
#define TEST_KFD_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Relative to the top of the build tree. */
#define KFD_FILE "/testsuite/fakes/kfd/.libs/libkfd.so"

/* GPU g is named KFD_GPU_NAME "g", and is the PCI device fa4e:(1 + g):00.0. */
#define KFD_GPU_NAME "Stand-in GPU "

/* The calls that can be counted, failed and blocked; they may be combined.  All but KFD_OPEN are
 * those on host memory, be it a lock or a pool's allocation.  ROCr tries a userptr if it cannot
 * register through SVM, so there it takes two failures to fail a lock. */
enum kfd_call {
	KFD_OPEN = 1,     /* of /dev/kfd, by the hsa_init() that starts the runtime */
	KFD_REGISTER = 2, /* a new userptr, or the flags of an SVM range */
	KFD_MAP = 4,      /* to GPUs */
	KFD_UNMAP = 8,
	KFD_RELEASE = 16, /* of a userptr */
	KFD_ANY = 31
};

struct kfd_range {
	char *base; /* whole pages of the host's */
	size_t size;
	uintptr_t gpu_base; /* the same as `base`, unless this is the userptr of a lock */
	uint32_t gpus;      /* a bit for each one that has it mapped */
	bool is_svm;
	bool is_coherent; /* fine-grained */
	bool is_uncached; /* as the kernarg pool is */
};

typedef void kfd_copy_watcher(const void *to, const void *from);

struct kfd_control {
	/* Host ranges are userptrs and SVM ranges, in whole pages.  ROCr's unlock leaves an SVM
	 * range, which ends only with munmap().  That of glibc's own malloc is not seen. */
	bool (*covers)(const void *address, size_t size); /* one userptr does, or SVM ranges do */
	bool (*touches)(const void *address, size_t size);
	bool (*describe)(const void *address, struct kfd_range *range); /* the newest one there */
	size_t (*userptrs_at)(const void *address);

	/* The runtimes keep host ranges for themselves, and add some with the first signal, queue
	 * or copy.  These count the ranges that were made after the last set_baseline(). */
	void (*set_baseline)(void);
	size_t (*range_count)(void);
	size_t (*range_bytes)(void);
	void (*limit_bytes)(size_t most); /* beyond it a registration gives ENOMEM */

	/* The bytes that a GPU reaches at an address of its own; NULL if it would fault.  For a
	 * GPU's own memory they are in a mapping of the stand-in's. */
	void *(*resolve)(int gpu, const void *gpu_address, size_t size);

	/* Fails the nth such call from now, counting from 1, or all from that one on, with an
	 * errno.  Each replaces the last such order.  A failed call has no effect. */
	void (*fail_nth)(unsigned int calls, uint64_t nth, int error);
	void (*fail_from)(unsigned int calls, uint64_t nth, int error);
	void (*stop_failing)(void);
	uint64_t (*failures)(void); /* injected so far */
	uint64_t (*calls)(unsigned int calls);

	/* Stops the next such call on entry.  ROCr may hold locks of its own there. */
	void (*block)(unsigned int calls);
	void (*wait_until_blocked)(void);
	void (*unblock)(void);

	/* While stalled, the GPUs take no packet from any queue. */
	void (*stall)(bool is_stalled);
	bool (*has_work)(void);         /* some queue has a packet that has not retired */
	uint64_t (*copied_bytes)(void); /* really moved */
	uint64_t (*skipped_kernels)(void);

	/* The watcher is told of each copy, under the stand-in's lock, with addresses as from
	 * resolve(). */
	void (*watch_copies)(kfd_copy_watcher *watcher);
};

/* For a program that is linked to the stand-in. */
__attribute__((visibility("default"))) extern const struct kfd_control kfd_control;

/* For one that may have it preloaded; NULL if it has not. */
static inline const struct kfd_control *kfd_find(void)
{
	return (const struct kfd_control *)dlsym(RTLD_DEFAULT, "kfd_control");
}

#endif
