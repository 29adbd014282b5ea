/* threads.c - list the threads that have caches, and act on all of those at once. */
#include "heap/threads.h"

#include "base/meta.h"
#include "heap/inbox.h"
#include "heap/pool.h"
#include "heap/thread-caches.h"

#include <unistd.h>

enum { LOOKS_FOR_ENDED = 2 };

struct pin_lock pin_threads_lock = { .rank = PIN_RANK_THREAD_LIST };
static struct pin_queue threads PIN_GUARDED_BY(pin_threads_lock);

/* Their caches are closed. */
static struct pin_list spare_threads PIN_GUARDED_BY(pin_threads_lock);

static void keep_as_spare(struct pin_thread *thread) PIN_REQUIRES(pin_threads_lock)
{
	pin_thread_leave_homes(thread);
	pin_queue_remove(&threads, &thread->link);
	pin_list_push(&spare_threads, &thread->link);
	thread->is_orphan = false;
}

void pin_thread_leave(void)
{
	struct pin_thread *thread = pin_own_thread;

	pin_own_thread = &pin_thread_no_more;
	pin_recent = (struct pin_shortcut)PIN_NO_SHORTCUT;
	if (pin_client())
		pin_client()->thread_left();
	/* A reused stack may bring the key of a thread that set it too late. */
	if (!pin_is_enrolled(thread))
		return;
	pin_thread_empty_caches(thread);
	PIN_GUARD(&pin_threads_lock);
	keep_as_spare(thread);
}

bool pin_thread_is_new(void)
{
	return pin_own_thread == &pin_thread_not_yet;
}

/* A thread that first calls us after its destructors, as a detached one does when glibc frees old
 * stacks from it, never leaves.  So look for such a one before making a record, each time further
 * along the list. */
static void collect_ended(void) PIN_REQUIRES(pin_threads_lock)
{
	for (int look = 0; look < LOOKS_FOR_ENDED && threads.list.first && !spare_threads.first;
	     look++) {
		struct pin_thread *thread =
			pin_list_entry(threads.list.first, struct pin_thread, link);

		pin_queue_remove(&threads, &thread->link);
		pin_queue_append(&threads, &thread->link);
		if (pin_sys_thread_has_ended(thread->process, thread->id)) {
			pin_thread_empty_caches(thread);
			keep_as_spare(thread);
		}
	}
}

bool pin_thread_enrol(struct pin_home *inherited)
{
	PIN_GUARD(&pin_threads_lock);
	if (!PIN_BUILT_WITH_TSAN) /* which cannot see that a thread's end orders its writes */
		collect_ended();
	struct pin_thread *thread = pin_list_entry(spare_threads.first, struct pin_thread, link);

	if (thread)
		pin_list_remove(&thread->link);
	else if ((thread = pin_meta_alloc(sizeof(*thread))))
		pin_lock_init(&thread->lock, PIN_RANK_THREAD);
	if (thread) {
		thread->process = getpid();
		thread->id = pin_thread_id();
		pin_queue_append(&threads, &thread->link);
		pin_thread_join_homes(thread, inherited);
		pin_own_thread = thread;
	}
	return thread != NULL;
}

static void empty_own_and_orphans(void) PIN_REQUIRES(pin_threads_lock)
{
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		if (thread == pin_own_thread || thread->is_orphan)
			pin_thread_empty_caches(thread);
		if (thread->is_orphan)
			keep_as_spare(thread);
	}
}

/* Where the kernel offers no barrier, each thread returns the blocks on its next call. */
void pin_caches_rob(void)
{
	bool has_victims = false;
	PIN_KEEP_ERRNO;

	PIN_GUARD(&pin_threads_lock);
	pin_store(&pin_any_cache_opened, false);
	empty_own_and_orphans();
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		PIN_GUARD(pin_thread_lock(thread));
		has_victims |= pin_thread_close_caches(thread);
	}
	if (has_victims && pin_sys_fence_all_threads()) {
		/* Only we close the caches of others, so one that is robbed now was before the
		 * barrier. */
		pin_list_for_each(struct pin_thread, thread, &threads.list, link)
			pin_thread_take_robbed(thread);
	}
}

bool pin_caches_close_stashes(void)
{
	bool had_blocks = false;

	if (!pin_load(&pin_any_block_stashed))
		return false;
	PIN_GUARD(&pin_threads_lock);
	pin_store(&pin_any_block_stashed, false);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link)
		had_blocks |= pin_thread_close_stashes(thread);
	return had_blocks;
}

size_t pin_cached_bytes(const struct pin_pool *only)
{
	size_t bytes = 0;

	PIN_GUARD(&pin_threads_lock);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link)
		bytes += pin_thread_cached_bytes(thread, only);
	pin_for_each_pool(pool)
		pin_for_each_home(home, pool)
			bytes += !only || pool == only ? pin_inbox_bytes(home) : 0;
	return bytes;
}

bool pin_caches_may_have_blocks(void)
{
	return pin_load(&pin_any_cache_opened);
}

void pin_caches_orphan_others(void)
{
	pin_vouch_for(&pin_threads_lock);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link)
		thread->is_orphan = thread != pin_own_thread;
}

static void inherit(struct pin_thread *thread) PIN_REQUIRES(pin_threads_lock)
{
	pin_vouch_for(pin_thread_lock(thread));
	thread->process = 0;
	if (thread == pin_own_thread)
		pin_thread_close_caches(thread);
}

/* The spare records are locked too, as an older fork handler that allocates can move a record from
 * either list to the other. */
void pin_caches_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_PREPARE)
		pin_lock_over_fork(&pin_threads_lock, phase);
	pin_vouch_for(&pin_threads_lock);
	pin_list_for_each(struct pin_thread, thread, &threads.list, link) {
		if (phase == PIN_FORK_CHILD)
			inherit(thread);
		pin_lock_over_fork(pin_thread_lock(thread), phase);
	}
	pin_list_for_each(struct pin_thread, thread, &spare_threads, link)
		pin_lock_over_fork(pin_thread_lock(thread), phase);
	if (phase != PIN_FORK_PREPARE)
		pin_lock_over_fork(&pin_threads_lock, phase);
}
