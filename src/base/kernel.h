/* kernel.h - the system calls that make a region, counted and traced.
 *
 * Those that return int give 0 or an errno value. */
#ifndef PIN_KERNEL_H
#define PIN_KERNEL_H

#include "base/nodes.h"

#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#ifndef MADV_COLD
#define MADV_COLD 20
#define MADV_PAGEOUT 21
#endif

/* Newer than some headers. */
enum { PIN_MADV_DONTNEED_LOCKED = 24, PIN_MADV_GUARD_INSTALL = 102, PIN_MADV_GUARD_REMOVE = 103 };

/* A thread's memory policy. */
struct pin_policy {
	int mode;
	struct pin_nodes nodes;
};

/* Private, anonymous pages, cut from a mapping that is larger by `slack`, with `lead` more bytes
 * before the aligned base.  `flags` are added to mmap's. */
int pin_sys_map(char **base, size_t lead, size_t size, size_t alignment, size_t slack, int flags);
void pin_sys_unmap(void *base, size_t size);

/* A shared mapping of the start of a file. */
int pin_sys_map_file(char **base, size_t size, int protection, int fd);

/* Takes a vacant range, so that nothing else is mapped there. */
int pin_sys_occupy(void *base, size_t size, int protection);

/* Puts fresh pages, with no lock, protection or advice, in place of those of a range. */
int pin_sys_renew(void *base, size_t size);

/* Resizes a mapping, and moves it onto the one at `to` unless that is its base. */
int pin_sys_remap(void *base, size_t size, void *to, size_t new_size);

int pin_sys_remap_anywhere(char **base, size_t size, size_t new_size);
int pin_sys_protect(void *base, size_t size, int protection);

int pin_sys_advise(void *base, size_t size, int advice);

/* After a failure, part of the range may be locked.  The second brings no page in, but locks each
 * when it is first touched; all of them count against the memlock limit at once. */
int pin_sys_lock(const void *base, size_t size);
int pin_sys_lock_on_fault(const void *base, size_t size);
int pin_sys_unlock(const void *base, size_t size);

/* Whether every page of the range is mapped, and whether any is locked. */
bool pin_sys_is_mapped(const void *base, size_t size);
bool pin_sys_has_locked(const void *base, size_t size);

/* Has the kernel read the word, which fails where our own read would raise SIGBUS. */
bool pin_sys_can_read(const void *word);

int pin_sys_bind(void *base, size_t size, const struct pin_policy *policy);
int pin_sys_get_policy(struct pin_policy *policy);
int pin_sys_set_policy(const struct pin_policy *policy);

/* Whether the policy forbids the nodes that it does not name. */
bool pin_policy_is_strict(const struct pin_policy *policy);

/* These give -1 when the kernel does not say. */
int pin_sys_node_of(const void *address);
int pin_sys_current_node(void);

/* Whether a fork is known to leave the parent on the pages that a driver has pinned. */
bool pin_sys_fork_keeps_pins(void);

/* False if it is of another process, or the kernel does not say. */
bool pin_sys_thread_has_ended(int process, int thread);

/* Makes every thread of the process pass a full memory barrier. */
bool pin_sys_fence_all_threads(void);

#endif
