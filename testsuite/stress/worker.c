/* worker.c - the random operations of the stress test, and what must hold after each. */
#include "worker.h"

#include "shadow.h"

#include <sys/mman.h>

enum { MAILBOXES = 64, OWN_PAGES = 4, BASE_ALIGNMENT = 16, GUEST_STEPS = 40 };

/* Blocks of the default allocator, on their way to another thread. */
static _Atomic(char *) mailboxes[MAILBOXES];

#define expect(condition) \
	ck_require(condition, "%s (last error: \"%s\")", #condition, pin_last_error())

static uint64_t roll(struct worker *worker, uint64_t sides)
{
	return next_random(&worker->seed) % sides;
}

static struct slot *any_slot(struct worker *worker)
{
	return &worker->slots[roll(worker, WORKER_SLOTS)];
}

static size_t any_size(struct worker *worker)
{
	uint64_t rarity = roll(worker, 4000);

	if (rarity == 0)
		return 16 * MIB + roll(worker, 2 * MIB);
	return random_size(&worker->seed, rarity < 60 ? 3 * MIB : 60 * KIB);
}

static uint64_t tag_of(const char *block)
{
	return (uintptr_t)block / BASE_ALIGNMENT;
}

static size_t check_contents(const char *block)
{
	size_t size = pin_usable_size(block);

	expect(has_pattern(block, size, tag_of(block)));
	return size;
}

static void check_pinning(const char *block, size_t size, bool may_be_pageable)
{
	pin_info_t info = { .struct_size = sizeof(info) };

	expect(pin_query(block + size - 1, &info) == 0);
	expect(info.block == block && info.block_size == size);
	expect((char *)info.region <= block);
	expect(block + size <= (char *)info.region + info.region_size);
	if (may_be_pageable && info.state == PIN_STATE_PAGEABLE)
		return;
	expect(info.state >= (has_drivers() ? PIN_STATE_DEVICE : PIN_STATE_LOCKED));
	expect(drivers_cover(block, size, &info));
}

static void admit(struct worker *worker, struct slot *slot, char *block, size_t size, int owner)
{
	size_t usable = pin_usable_size(block);

	expect(usable >= size && (uintptr_t)block % worker->alignments[owner] == 0);
	expect(shadow_claim(block, usable));
	fill_pattern(block, usable, tag_of(block));
	*slot = (struct slot){ block, owner };
	worker->served++;
	/* Only some, since the fakes' locks order the threads. */
	if (roll(worker, 16) == 0)
		check_pinning(block, usable, worker->may_be_pageable[owner]);
}

static void note_refusal(struct worker *worker, int error)
{
	expect(error == ENOMEM && *pin_last_error());
	worker->refused++;
}

static void free_block(char *block)
{
	if (!block)
		return;
	shadow_release(block, check_contents(block));
	pin_free(block);
}

static void empty_slot(struct slot *slot)
{
	free_block(slot->block);
	slot->block = NULL;
}

static void replace_block(struct worker *worker)
{
	struct slot *slot = any_slot(worker);
	int owner = roll(worker, 2) ? 0 : (int)roll(worker, WORKER_ALLOCATORS);
	pin_allocator_t *allocator = worker->allocators[owner];
	size_t alignment = roll(worker, 8) ? 1 : (size_t)1 << roll(worker, 17);
	size_t size = any_size(worker);
	bool is_cleared = roll(worker, 4) == 0;
	char *block;

	empty_slot(slot);
	if (is_cleared)
		block = pin_aligned_calloc(alignment, 1, size, allocator);
	else
		block = alignment > 1 ? pin_aligned_alloc(alignment, size, allocator)
				      : pin_alloc(size, allocator);
	if (!block) {
		note_refusal(worker, errno);
		return;
	}
	expect((uintptr_t)block % alignment == 0 && (!is_cleared || is_zeroed(block, size)));
	admit(worker, slot, block, size, owner);
}

static void drop_block(struct worker *worker)
{
	empty_slot(any_slot(worker));
}

static void resize_block(struct worker *worker)
{
	struct slot *slot = any_slot(worker);
	int asked = roll(worker, 4) ? 0 : (int)roll(worker, WORKER_ALLOCATORS);

	if (!slot->block)
		return;
	uint64_t tag = tag_of(slot->block);
	size_t old_size = check_contents(slot->block);
	size_t size = roll(worker, 2) ? any_size(worker) : 1 + roll(worker, old_size * 3 / 2 + 1);

	shadow_release(slot->block, old_size);
	char *block = pin_realloc(slot->block, size, worker->allocators[asked]);

	if (!block) {
		note_refusal(worker, errno);
		expect(shadow_claim(slot->block, old_size));
		return;
	}
	expect(has_pattern(block, size < old_size ? size : old_size, tag));
	admit(worker, slot, block, size, asked ?: slot->owner);
}

static void swap_with_mailbox(struct worker *worker)
{
	struct slot *slot = any_slot(worker);

	if (slot->block && slot->owner != 0)
		return;
	slot->block = atomic_exchange(&mailboxes[roll(worker, MAILBOXES)], slot->block);
	slot->owner = 0;
}

static int hold_is_done(void *arg)
{
	struct hold *hold = arg;
	enum hold_phase phase = HOLD_ENDED;

	if (atomic_compare_exchange_strong(&hold->phase, &phase, HOLD_UNUSED))
		return 1;
	expect(phase == HOLD_PENDING);
	return 0;
}

/* The freed block stays claimed, so handing it out early shows as an overlap. */
static void begin_hold(struct worker *worker, struct hold *hold, struct slot *slot)
{
	size_t size = check_contents(slot->block);
	char *inside = slot->block + roll(worker, size);

	hold->phase = HOLD_PENDING;
	hold->block = NULL;
	if (hold->work.plugin) {
		begin_work(&hold->work);
		int error = pin_hold_device(inside, hold->work.plugin, hold->work.handle);

		expect(error == 0 || error == EIO);
		if (error)
			return;
	} else {
		expect(pin_hold(inside, hold_is_done, hold) == 0);
	}
	hold->block = slot->block;
	hold->size = size;
	pin_free(slot->block);
	slot->block = NULL;
}

static void end_hold(struct hold *hold)
{
	if (hold->phase != HOLD_PENDING)
		return;
	if (hold->block) {
		expect(pin_state(hold->block) != PIN_STATE_UNKNOWN);
		shadow_release(hold->block, hold->size);
	}
	if (hold->work.plugin)
		end_work(&hold->work);
	hold->phase = HOLD_ENDED;
}

static void turn_hold(struct worker *worker)
{
	struct hold *hold = &worker->holds[roll(worker, WORKER_HOLDS)];
	struct slot *slot = any_slot(worker);

	if (hold->phase == HOLD_UNUSED && slot->block)
		begin_hold(worker, hold, slot);
	else
		end_hold(hold);
}

static void end_holds(struct worker *worker)
{
	for (int i = 0; i < WORKER_HOLDS; i++)
		end_hold(&worker->holds[i]);
}

void worker_forget_holds(struct worker *worker)
{
	for (struct hold *hold = worker->holds; hold < worker->holds + WORKER_HOLDS; hold++) {
		expect(hold->work.plugin || hold->phase == HOLD_UNUSED);
		hold->phase = HOLD_UNUSED;
	}
}

static void wait_for_holds(struct worker *worker)
{
	end_holds(worker);
	int error = pin_wait_holds();

	expect(error == 0 || (error == EIO && has_drivers()));
	if (error == 0)
		worker_forget_holds(worker);
}

static void destroy_allocator(struct worker *worker, int owner)
{
	for (struct slot *slot = worker->slots; slot < worker->slots + WORKER_SLOTS; slot++) {
		if (slot->block && slot->owner == owner) {
			shadow_release(slot->block, check_contents(slot->block));
			slot->block = NULL;
		}
	}
	pin_destroy_allocator(worker->allocators[owner]);
}

static void create_allocator(struct worker *worker, int owner)
{
	size_t alignment = (size_t)BASE_ALIGNMENT << (roll(worker, 2) ? 0 : roll(worker, 9));
	bool may_be_pageable = roll(worker, 2);

	worker->alignments[owner] = alignment;
	worker->may_be_pageable[owner] = may_be_pageable;
	worker->allocators[owner] = NEW_ALLOCATOR(
		{ PIN_ATK_ALIGNMENT, alignment },
		{ PIN_ATK_POOL_SIZE, roll(worker, 2) ? PIN_ATV_DEFAULT : 256 * KIB },
		{ PIN_ATK_FALLBACK, may_be_pageable ? PIN_ATV_DEFAULT_MEM_FB : PIN_ATV_NULL_FB },
		{ PIN_ATK_HUGE_PAGES, roll(worker, 8) ? PIN_ATV_DEFAULT : PIN_ATV_HUGE_OFF });
}

static void replace_allocator(struct worker *worker)
{
	int owner = 1 + (int)roll(worker, WORKER_ALLOCATORS - 1);

	destroy_allocator(worker, owner);
	create_allocator(worker, owner);
}

static void toggle_registration(struct worker *worker)
{
	size_t size = (1 + roll(worker, OWN_PAGES)) * page_size();

	if (worker->registered_bytes) {
		expect(pin_unregister(worker->own_pages, worker->registered_bytes) == 0);
		worker->registered_bytes = 0;
		return;
	}
	int error = pin_register(worker->own_pages, size);

	expect(error == 0 || error == ENOMEM || has_drivers());
	if (error)
		return;
	worker->registered_bytes = size;
	check_pinning(worker->own_pages, size, false);
}

static void trim(struct worker *worker)
{
	(void)worker;
	pin_trim();
}

static void reserve(struct worker *worker)
{
	int error = pin_reserve(any_size(worker), NULL);

	if (error)
		note_refusal(worker, error);
}

static void read_stats(struct worker *worker)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	(void)worker;
	expect(pin_get_stats(&stats) == 0 && stats.pinned_bytes <= stats.budget_bytes);
}

static void come_or_go(struct worker *worker)
{
	toggle_guest(next_random(&worker->seed));
}

/* A driver's own memory may be absent here.  Nothing calls malloc, which AddressSanitizer
 * may have left locked. */
static void live_as_child(void *arg)
{
	struct worker *worker = arg;

	for (struct slot *slot = worker->slots; slot < worker->slots + WORKER_SLOTS; slot++) {
		if (slot->block && !has_drivers())
			check_contents(slot->block);
		pin_free(slot->block);
		slot->block = pin_alloc(random_size(&worker->seed, 16 * KIB), NULL);
		if (!slot->block)
			continue;
		expect(pin_state(slot->block) == PIN_STATE_LOCKED);
		fill_pattern(slot->block, pin_usable_size(slot->block), tag_of(slot->block));
	}
	pin_trim();
	for (struct slot *slot = worker->slots; slot < worker->slots + WORKER_SLOTS; slot++)
		if (slot->block)
			check_contents(slot->block);
}

static void fork_child(struct worker *worker)
{
	in_child(live_as_child, worker);
}

static void lend_to_thread(struct worker *worker)
{
	int steps_left = worker->steps_left;

	worker->steps_left = GUEST_STEPS;
	join_thread(start_thread(worker_run, worker));
	worker->steps_left = steps_left;
}

static const struct operation {
	void (*run)(struct worker *worker);
	uint64_t weight;
} operations[] = {
	{ replace_block, 4000 },
	{ drop_block, 2000 },
	{ resize_block, 1500 },
	{ swap_with_mailbox, 1500 },
	{ turn_hold, 800 },
	{ toggle_registration, 40 },
	{ replace_allocator, 30 },
	{ read_stats, 20 },
	{ lend_to_thread, 15 },
	{ wait_for_holds, 10 },
	{ come_or_go, 10 },
	{ reserve, 8 },
	{ trim, 8 },
	{ fork_child, 2 },
};

static const struct operation *any_operation(struct worker *worker)
{
	const struct operation *operation = operations;
	uint64_t total = 0;

	for (int i = 0; i < COUNT_OF(operations); i++)
		total += operations[i].weight;
	for (uint64_t left = roll(worker, total); left >= operation->weight; operation++)
		left -= operation->weight;
	return operation;
}

void *worker_run(void *arg)
{
	struct worker *worker = arg;

	while (worker->steps_left-- > 0)
		any_operation(worker)->run(worker);
	end_holds(worker);
	return NULL;
}

void worker_init(struct worker *worker, uint64_t seed)
{
	*worker = (struct worker){ .seed = seed,
				   .alignments = { BASE_ALIGNMENT },
				   .own_pages = map_pages(OWN_PAGES) };
	for (int owner = 1; owner < WORKER_ALLOCATORS; owner++)
		create_allocator(worker, owner);
	for (int i = 0; has_drivers() && i < WORKER_HOLDS / 2; i++)
		worker->holds[i].work = new_work(i % 2);
}

void worker_free_blocks(struct worker *worker)
{
	for (int i = 0; i < WORKER_SLOTS; i++)
		empty_slot(&worker->slots[i]);
}

void worker_finish(struct worker *worker)
{
	for (int owner = 1; owner < WORKER_ALLOCATORS; owner++)
		destroy_allocator(worker, owner);
	worker_free_blocks(worker);
	for (int i = 0; i < WORKER_HOLDS; i++)
		if (worker->holds[i].work.plugin)
			delete_work(&worker->holds[i].work);
	if (worker->registered_bytes)
		toggle_registration(worker);
	munmap(worker->own_pages, OWN_PAGES * page_size());
}

static size_t audit_block(const char *block, bool may_be_pageable)
{
	size_t size = block ? check_contents(block) : 0;

	if (block)
		check_pinning(block, size, may_be_pageable);
	return size;
}

size_t worker_audit(const struct worker *worker)
{
	size_t bytes = 0;

	for (const struct slot *slot = worker->slots; slot < worker->slots + WORKER_SLOTS; slot++)
		bytes += audit_block(slot->block, worker->may_be_pageable[slot->owner]);
	if (worker->registered_bytes)
		check_pinning(worker->own_pages, worker->registered_bytes, false);
	return bytes;
}

size_t mailboxes_audit(void)
{
	size_t bytes = 0;

	for (int i = 0; i < MAILBOXES; i++)
		bytes += audit_block(mailboxes[i], false);
	return bytes;
}

void mailboxes_empty(void)
{
	for (int i = 0; i < MAILBOXES; i++)
		free_block(atomic_exchange(&mailboxes[i], NULL));
}
