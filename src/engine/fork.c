/* fork.c - take every lock before a fork, and sort out what the child has inherited.
 *
 * No driver is called under a lock, so fork never waits for one.  Handlers that are older than ours
 * run while we have the locks; their calls pass them, or in the child finish our handler early. */
#include "engine/fork.h"

#include "base/diag.h"
#include "base/meta.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/trace.h"
#include "engine/helper.h"
#include "engine/hold.h"
#include "engine/idle.h"
#include "engine/reclaim.h"
#include "engine/shortage.h"
#include "heap/sweep.h"
#include "heap/threads.h"
#include "region/backlog.h"
#include "region/caller-range.h"
#include "region/withhold.h"
#include "target/start.h"

struct pin_lock pin_allocators_lock = { .rank = PIN_RANK_ALLOCATORS };

static _Atomic enum pin_mark unwiped_mark = PIN_MARK_OWN; /* until there is a page */
_Atomic(_Atomic enum pin_mark *) pin_mark_place = &unwiped_mark;

static void set_mark(enum pin_mark mark)
{
	atomic_store_explicit(pin_load(&pin_mark_place), mark, memory_order_release);
}

/* In the order of base/rank.h.  A module that has more to do than lock has a function. */
static const struct module {
	struct pin_lock *lock;
	void (*act)(enum pin_fork_phase);
} modules[] = {
	{ &pin_allocators_lock, pin_helper_fork },
	{ NULL, pin_sweep_fork },
	{ NULL, pin_caches_fork },
	{ NULL, pin_pools_fork },
	{ &pin_holds_lock, NULL },
	{ &pin_regions_lock, pin_backlog_fork },
	{ NULL, pin_caller_ranges_fork },
	{ NULL, pin_shortage_fork },
	{ NULL, pin_target_fork },
	{ &pin_meta_lock, pin_targets_start_fork },
	{ NULL, pin_settings_fork },
	{ NULL, pin_trace_fork },
	{ &pin_handler_lock, pin_diag_fork },
};

static void pass(const struct module *module, enum pin_fork_phase phase)
{
	if (module->act)
		module->act(phase);
	if (module->lock)
		pin_lock_over_fork(module->lock, phase);
}

static void lock_all(void)
{
	for (size_t i = 0; i < PIN_COUNT_OF(modules); i++)
		pass(&modules[i], PIN_FORK_PREPARE);
	pin_enter_rank(PIN_RANK_ALL_LOCKS);
}

static void unlock_all(enum pin_fork_phase phase)
{
	PIN_KEEP_ERRNO;

	pin_assert(pin_holds_rank(PIN_RANK_ALL_LOCKS));
	if (phase == PIN_FORK_CHILD)
		set_mark(PIN_MARK_INHERITED);
	pin_ranks_held &= ~(1U << PIN_RANK_ALL_LOCKS);
	for (size_t i = PIN_COUNT_OF(modules); i > 0; i--)
		pass(&modules[i - 1], phase);
	pin_assert_no_lock();
}

/* A signal handler may fork while its thread has locks.  Such a fork takes none, and its child is
 * like one of _Fork. */
static PIN_TLS unsigned int unguarded_forks;

static void prepare(void)
{
	if (!pin_may_wait_for(PIN_RANK_ALLOCATORS)) {
		unguarded_forks++;
		return;
	}
	PIN_KEEP_ERRNO;

	pin_enter();
	lock_all();
	pin_withhold_before_fork(__builtin_frame_address(0));
}

static void resume_parent(void)
{
	PIN_KEEP_ERRNO;

	if (unguarded_forks > 0) {
		unguarded_forks--;
		return;
	}
	bool is_complete = pin_withhold_end_in_parent();

	unlock_all(PIN_FORK_PARENT);
	if (!is_complete)
		pin_warn("a fork could not copy the registered pages, for lack of /proc or memory; "
			 "the child may be without them, or a device may have lost a range of "
			 "pin_register");
}

static void resume_child(void)
{
	if (unguarded_forks > 0) {
		unguarded_forks--;
		set_mark(PIN_MARK_WIPED);
	} else if (pin_holds_rank(PIN_RANK_ALL_LOCKS)) {
		pin_withhold_end_in_child();
		pin_caches_orphan_others();
		unlock_all(PIN_FORK_CHILD);
	}
}

/* Two threads of the child may come here together.  Without the lock, the slower would end holds
 * that the faster has made since. */
static void end_inheritance(void) PIN_REQUIRES(pin_allocators_lock)
{
	if (pin_read_mark() != PIN_MARK_INHERITED)
		return;
	pin_holds_end_inherited();
	pin_retire_spoiled();
	set_mark(PIN_MARK_OWN);
}

void pin_take_over(void)
{
	PIN_KEEP_ERRNO;

	if (pin_is_interrupted())
		return;
	resume_child();
	if (pin_read_mark() == PIN_MARK_WIPED) { /* by _Fork or clone */
		lock_all();
		unlock_all(pin_read_mark() == PIN_MARK_WIPED ? PIN_FORK_CHILD : PIN_FORK_PARENT);
	}
	pin_lock(&pin_allocators_lock);
	end_inheritance();
	pin_unlock(&pin_allocators_lock);
	pin_backlog_settle(PIN_WORK_UNMAP, false);
	pin_idle_review_if_needed();
}

void pin_install_fork_handlers(void)
{
	static atomic_bool are_installed;
	PIN_KEEP_ERRNO;

	if (atomic_exchange(&are_installed, true))
		return;
	_Atomic enum pin_mark *page = pin_meta_map(pin_page_size());

	if (page) {
		madvise(page, pin_page_size(), MADV_WIPEONFORK);
		pin_store(page, PIN_MARK_OWN);
		atomic_store_explicit(&pin_mark_place, page, memory_order_release);
	}
	pthread_atfork(prepare, resume_parent, resume_child);
}

/* The priority puts a static link ahead of the program's own constructors. */
static __attribute__((constructor(101))) void on_load(void)
{
	pin_install_fork_handlers();
}
