/* workers.c - what the threads do.  To add an action, write a function and list it in `actions`. */
#include "workers.h"

#include "api/frontend.h"
#include "blocks.h"
#include "devices.h"
#include "kernel.h"
#include "libc.h"
#include "malloc/use.h"
#include "plan.h"
#include "races.h"
#include "scheduler.h"

enum { SLOTS = 8, MOST_MAILBOXES = 8, MOST_HOLDS = 64, DEEPEST_BURST = 400, COMMON_BLOCKS = 2 };

/* Passes from thread to thread. */
struct worker {
	pthread_t thread;
	int steps_left;
	bool is_leaving; /* its thread is to exit, and another to go on */
	struct block slots[SLOTS];
	pin_allocator_t *allocator;
	struct block own_block; /* of that allocator */
};

static struct worker workers[MOST_WORKERS];
static struct block mailboxes[MOST_MAILBOXES];
static struct block common_blocks[COMMON_BLOCKS]; /* which all workers copy from, on use */

static struct hold {
	atomic_bool has_ended;
	struct block block; /* freed, but not to be handed out */
} holds[MOST_HOLDS];
static int hold_count;

/* Spread evenly over the powers of two. */
static size_t size_up_to(size_t largest)
{
	size_t scale = largest >> roll(pin_log2(largest) - 4);

	return pin_round_up(scale / 2 + 1 + roll(scale / 2), 16);
}

static size_t any_size(void)
{
	return size_up_to(plan.largest_block);
}

static enum source any_heap(void)
{
	return roll(2) ? FROM_PIN_ALLOC : FROM_MALLOC;
}

static struct block *any_slot(struct worker *worker)
{
	return &worker->slots[roll(SLOTS)];
}

/* Blocks */

static void replace(struct worker *worker)
{
	struct block *slot = any_slot(worker);

	put_block(slot);
	*slot = get_block(any_heap(), any_size(), NULL);
}

static void drop(struct worker *worker)
{
	put_block(any_slot(worker));
}

static void resize(struct worker *worker)
{
	resize_block(any_slot(worker), any_size());
}

/* The workers agree on a few sizes, so that they want each other's slabs. */
static void burst(struct worker *worker)
{
	static const size_t sizes[] = { 48, 1024, 8 * PIN_KIB, 32 * PIN_KIB };
	size_t size = sizes[roll(PIN_COUNT_OF(sizes))];
	size_t count = 1 + roll(pin_min(DEEPEST_BURST, PIN_MIB / size));
	enum source source = any_heap();
	struct block blocks[DEEPEST_BURST];

	(void)worker;
	for (size_t i = 0; i < count; i++)
		blocks[i] = get_block(source, size, NULL);
	for (size_t i = 0; i < count; i++)
		put_block(&blocks[i]);
}

/* Near sizes, again and again, which is what a stash serves. */
static void churn_large(struct worker *worker)
{
	struct block *slot = any_slot(worker);
	enum source source = any_heap();
	size_t size = 36 * PIN_KIB << roll(4);

	for (uint64_t rounds = 1 + roll(8); rounds > 0; rounds--) {
		put_block(slot);
		*slot = get_block(source, size + roll(3) * 4 * PIN_KIB, NULL);
	}
}

static void swap_with_mailbox(struct block *block)
{
	struct block *mailbox = &mailboxes[roll((uint64_t)plan.mailboxes)];
	struct block received = *mailbox;

	races_acquire(mailbox);
	races_release(mailbox, false);
	*mailbox = *block;
	*block = received;
}

static void pass_on(struct worker *worker)
{
	swap_with_mailbox(any_slot(worker));
}

/* malloc leaves part of a memlock limit to the program, and without the helper it cannot have a
 * driver release anything.  Pools share no pages, so small blocks must all be of one. */
static enum source any_fitting_source(void)
{
	bool malloc_fits = plan.memlock_limit == SIZE_MAX && (plan.has_helper || !plan.provider);

	if (plan.fitting_size < PIN_MIB)
		return malloc_fits && plan.steps % 2 ? FROM_MALLOC : FROM_PIN_ALLOC;
	return roll(8) == 0 ? FROM_PIN_REGISTER : malloc_fits ? any_heap() : FROM_PIN_ALLOC;
}

static void trade_fitting_block(struct worker *worker)
{
	struct block block = get_block(any_fitting_source(), plan.fitting_size, NULL);

	(void)worker;
	swap_with_mailbox(&block);
	put_block(&block);
}

static void register_pages(struct worker *worker)
{
	struct block *slot = any_slot(worker);

	put_block(slot);
	*slot = get_block(FROM_PIN_REGISTER, size_up_to(64 * PIN_KIB), NULL);
}

static void destroy_allocator(struct worker *worker)
{
	if (worker->own_block.base) {
		check_stamps(&worker->own_block);
		disown_block(&worker->own_block);
	}
	pin_destroy_allocator(worker->allocator);
}

/* Each choice of traits has a pool of its own, which the workers race to make. */
static void replace_allocator(struct worker *worker)
{
	pin_trait_t traits[] = {
		{ PIN_ATK_POOL_SIZE, roll(2) ? PIN_ATV_DEFAULT : PIN_MIB },
		{ PIN_ATK_HUGE_PAGES, roll(2) ? PIN_ATV_DEFAULT : PIN_ATV_HUGE_OFF },
	};

	destroy_allocator(worker);
	worker->allocator = pin_init_allocator(PIN_COUNT_OF(traits), traits);
	expect(worker->allocator);
	worker->own_block = get_block(FROM_PIN_ALLOC, any_size(), worker->allocator);
}

/* Holds */

static int has_ended(void *hold)
{
	may_switch(CALLER);
	return ((struct hold *)hold)->has_ended;
}

static void free_under_hold(struct worker *worker)
{
	struct block *slot = any_slot(worker);

	if (!slot->base || slot->source == FROM_PIN_REGISTER || hold_count == MOST_HOLDS)
		return;
	struct hold *hold = &holds[hold_count++];
	int code = plan.provider && roll(2)
			   ? pin_hold_device(slot->base, PROVIDER_NAME, (uintptr_t)&hold->has_ended)
			   : pin_hold(slot->base, has_ended, hold);

	if (code != 0)
		return;
	char *base = slot->base;

	check_stamps(slot);
	hold->block = *slot;
	slot->base = NULL;
	(slot->source == FROM_MALLOC ? tested_free : pin_free)(base);
}

static void end_hold(struct hold *hold)
{
	if (!hold->block.base)
		return;
	disown_block(&hold->block);
	hold->has_ended = true;
}

static void end_some_hold(struct worker *worker)
{
	(void)worker;
	end_hold(&holds[roll((uint64_t)hold_count + 1) % MOST_HOLDS]);
}

static void end_all_holds(void)
{
	for (int i = 0; i < hold_count; i++)
		end_hold(&holds[i]);
}

static void wait_for_holds(struct worker *worker)
{
	(void)worker;
	end_all_holds();
	expect(pin_wait_holds() == 0 || plan.failure_percent > 0);
}

/* Pinning on use, as the wrappers of src/on-use/ do it. */

static const struct block *block_to_copy(struct worker *worker)
{
	const struct block *block =
		roll(2) ? &common_blocks[roll(COMMON_BLOCKS)] : any_slot(worker);

	return plan.is_on_use && block->base && pin_mallocs_region(block->base) ? block : NULL;
}

/* As when another thread gives the device work, so the registration lands during a use. */
static bool may_stand_by(void)
{
	return roll(2);
}

/* A region may count as registered before it is, but never the other way round. */
static void copy(struct worker *worker)
{
	const struct block *block = block_to_copy(worker);

	for (uint64_t copies = block ? 1 + roll(4) : 0; copies > 0; copies--) {
		struct pin_region *region = pin_mallocs_region(block->base);

		if (pin_use.count(region, block->base, block->size, block->size) == PIN_USE_DUE)
			pin_use.want(region, 1 + roll(2), may_stand_by);
		bool is_direct = pin_use.begin(region);
		bool was_registered = is_registered_on_use(block->base, block->size);

		sleep_for(roll(100 * PIN_MICROSECOND));
		bool is_registered = is_registered_on_use(block->base, block->size);

		expect(is_registered ? is_direct : !was_registered);
		pin_use.end(region);
	}
}

static void end_registrations(struct worker *worker)
{
	const struct block *block = block_to_copy(worker);

	if (block && roll(8) == 0)
		pin_use.leave_alone(pin_mallocs_region(block->base));
	else if (block && roll(8) == 0)
		pin_use.end_registration(pin_mallocs_region(block->base));
	else if (plan.is_on_use)
		pin_use.end_registrations(roll(3), roll(2));
}

/* The program's own calls on its pages */

static bool has_unlocked_everything;

static void change_pages(struct worker *worker)
{
	const struct block *block = any_slot(worker);
	size_t page = pin_page_size();

	if (!block->base || block->source != FROM_MALLOC || block->size < 4 * page ||
	    !pin_mallocs_region(block->base))
		return;
	char *inside = pin_align_up(block->base + page, page);

	if (roll(2)) {
		tested_madvise(inside, page, roll(2) ? MADV_DONTNEED : MADV_DONTDUMP);
	} else if (tested_mlock(inside, page) == 0) {
		sleep_for(roll(100 * PIN_MICROSECOND));
		expect(kernel_has_locked(inside, page) || has_unlocked_everything);
		tested_munlock(inside, page);
	}
}

static void unlock_everything(struct worker *worker)
{
	(void)worker;
	allow_lost_pins();
	has_unlocked_everything = true;
	expect(tested_munlockall() == 0);
}

/* The library as a whole */

static void trim(struct worker *worker)
{
	(void)worker;
	if (roll(2))
		pin_trim();
	else
		tested_malloc_trim(0);
}

static void reserve(struct worker *worker)
{
	(void)worker;
	pin_reserve(any_size(), NULL);
}

static void let_memory_decay(struct worker *worker)
{
	(void)worker;
	pass_time(plan.has_timed_decay ? PIN_PAUSE_FOR_DRIVER : PIN_LIFE_OF_IDLE);
}

static void ask_questions(struct worker *worker)
{
	const struct block *block = any_slot(worker);
	pin_stats_t stats = { .struct_size = sizeof(stats) };
	pin_info_t info = { .struct_size = sizeof(info) };
	uintptr_t handle;

	expect(pin_get_stats(&stats) == 0 && stats.pinned_bytes <= stats.budget_bytes);
	if (!block->base || block->source == FROM_MALLOC)
		return;
	expect(pin_state(block->base) != PIN_STATE_UNKNOWN);
	expect(pin_query(block->base + block->size - 1, &info) == 0 && info.block == block->base);
	pin_get_handle(block->base, PROVIDER_NAME, &handle);
}

static void ignore_warning(pin_severity_t severity, const char *message, void *unused)
{
	(void)unused;
	if (severity == PIN_SEVERITY_FATAL)
		fail("%s", message);
}

static void reconfigure(struct worker *worker)
{
	(void)worker;
	pin_set_handler(ignore_warning, NULL);
	expect(pin_configure(roll(2) ? "quiet=on" : "quiet=off") == 0);

	/* A text is not atomic, so only the lock keeps two writers apart. */
	int code = pin_configure(roll(2) ? "plugin_path=/one" : "plugin_path=/other");

	expect(code == 0 || code == EBUSY);
}

static void change_devices(struct worker *worker)
{
	static void (*const changes[])(void) = { attach_or_detach_guest, attach_or_detach_guest,
						 attach_or_detach_provider, reset_provider };

	(void)worker;
	changes[roll(PIN_COUNT_OF(changes))]();
}

/* An older fork handler runs while ours have every lock, and may allocate. */
static void act_as_older_handler(void *unused)
{
	(void)unused;
	if (plan.fitting_size)
		return;
	tested_free(tested_malloc(any_size()));
}

static void fork_as_parent(struct worker *worker)
{
	run_fork_handlers(act_as_older_handler, worker);
}

/* A few numbers are left for the helper, and for workers that are leaving just now. */
static void exit_thread(struct worker *worker)
{
	worker->is_leaving = threads_started() + MOST_WORKERS + 1 < MOST_THREADS;
}

static struct action {
	void (*run)(struct worker *worker);
	uint64_t weight;
	uint64_t fitting_weight; /* where every request must fit */
} actions[] = {
	{ replace, 40, 0 },
	{ drop, 10, 0 },
	{ resize, 15, 0 },
	{ burst, 10, 0 },
	{ churn_large, 15, 0 },
	{ pass_on, 15, 0 },
	{ trade_fitting_block, 0, 50 },
	{ register_pages, 4, 0 },
	{ replace_allocator, 4, 0 },
	{ free_under_hold, 10, 0 },
	{ end_some_hold, 10, 0 },
	{ wait_for_holds, 2, 0 },
	{ copy, 30, 0 },
	{ end_registrations, 8, 0 },
	{ change_pages, 6, 0 },
	{ unlock_everything, 1, 0 },
	{ trim, 6, 2 },
	{ reserve, 1, 0 },
	{ let_memory_decay, 2, 0 },
	{ ask_questions, 4, 1 },
	{ reconfigure, 2, 0 },
	{ change_devices, 4, 0 },
	{ fork_as_parent, 2, 1 },
	{ exit_thread, 4, 2 },
};

static uint64_t total_weight;

/* Each run leaves out some actions and favours others, which reaches states that an even mix would
 * not: full caches that no trim empties, say. */
static void choose_weights(void)
{
	for (struct action *action = actions; action < actions + PIN_COUNT_OF(actions); action++) {
		if (plan.fitting_size)
			action->weight = action->fitting_weight;
		else if (action->run != replace)
			action->weight *= roll(3) ? 1 + roll(4) : 0;
		total_weight += action->weight;
	}
}

static const struct action *any_action(void)
{
	const struct action *action = actions;

	for (uint64_t left = roll(total_weight); left >= action->weight; action++)
		left -= action->weight;
	return action;
}

static void *work(void *arg)
{
	struct worker *worker = arg;

	for (worker->is_leaving = false; worker->steps_left > 0 && !worker->is_leaving;) {
		worker->steps_left--;
		any_action()->run(worker);
	}
	if (worker->is_leaving)
		simulated_pthread_create(&worker->thread, NULL, work, worker);
	else
		end_all_holds(); /* as another worker may be waiting for them */
	return NULL;
}

static void join_worker(const struct worker *worker)
{
	for (pthread_t joined = 0; joined != worker->thread;) {
		joined = worker->thread;
		simulated_pthread_join(joined, NULL);
	}
}

static void put_blocks(struct block *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		put_block(&blocks[i]);
}

void run_workers(void)
{
	choose_weights();
	pin_set_handler(ignore_warning, NULL);
	for (int i = 0; plan.is_on_use && i < COMMON_BLOCKS; i++)
		common_blocks[i] = get_block(FROM_MALLOC, 128 * PIN_KIB, NULL);
	for (struct worker *worker = workers; worker < workers + plan.workers; worker++) {
		worker->steps_left = plan.steps;
		simulated_pthread_create(&worker->thread, NULL, work, worker);
	}
	for (int i = 0; i < plan.workers; i++)
		join_worker(&workers[i]);
	stop_failures();
	for (struct worker *worker = workers; worker < workers + plan.workers; worker++) {
		put_blocks(worker->slots, SLOTS);
		destroy_allocator(worker);
	}
	put_blocks(mailboxes, MOST_MAILBOXES);
	put_blocks(common_blocks, COMMON_BLOCKS);
	expect(pin_wait_holds() == 0);
}
