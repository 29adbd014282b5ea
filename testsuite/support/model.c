/* model.c - random operations on the heap, held against a simple model of it. */
#include "model.h"

#include "support/helpers.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { SLOTS = 256, ALLOCATORS = 4, BASE_ALIGNMENT = 16, ALIGNMENT_BITS = 15 };

struct slot {
	char *block; /* NULL while the slot is empty */
	size_t size; /* usable bytes, all of which carry the pattern */
	uint64_t tag;
	int owner;
	bool held; /* freed under a hold: nothing may overlap it, but it must not be read */
	atomic_bool *hold_ended;
};

struct model {
	const struct model_options *options;
	uint64_t seed;
	int step;
	size_t live;
	struct slot slots[SLOTS];
	pin_allocator_t *allocators[ALLOCATORS]; /* the first stays NULL, the default */
	size_t alignments[ALLOCATORS];
	atomic_bool *hold_flags; /* one a step, as a flag is the library's until it has seen it */
};

#define expect(model, condition)                                                    \
	ck_require(condition, "seed %" PRIu64 ", step %d: %s (last error: \"%s\")", \
		   (model)->options->seed, (model)->step, #condition, pin_last_error())

static uint64_t roll(struct model *model, uint64_t sides)
{
	return next_random(&model->seed) % sides;
}

static void judge(const struct model *model, const struct slot *slot)
{
	if (model->options->check_block)
		model->options->check_block(slot->block, slot->size);
}

static void check_description(struct model *model, const struct slot *slot)
{
	pin_info_t info = { .struct_size = sizeof(info) };

	expect(model, pin_query(slot->block + roll(model, slot->size), &info) == 0);
	expect(model, info.block == slot->block && info.block_size == slot->size);
	expect(model, slot->owner == 0 || info.allocator == model->allocators[slot->owner]);
	expect(model, info.state >= PIN_STATE_LOCKED && info.state == pin_state(slot->block));
	expect(model, (char *)info.region <= slot->block);
	expect(model, slot->block + slot->size <= (char *)info.region + info.region_size);
}

static void admit(struct model *model, struct slot *slot, char *block, size_t size, int owner)
{
	size_t usable = pin_usable_size(block);

	expect(model, usable >= size);
	expect(model, (uintptr_t)block % model->alignments[owner] == 0);
	for (const struct slot *other = model->slots; other < model->slots + SLOTS; other++)
		expect(model,
		       !other->block || !ranges_overlap(block, usable, other->block, other->size));
	*slot = (struct slot){ block, usable, next_random(&model->seed), owner, false, NULL };
	model->live += usable;
	fill_pattern(block, usable, slot->tag);
	check_description(model, slot);
	judge(model, slot);
}

static void forget(struct model *model, struct slot *slot)
{
	model->live -= slot->size;
	*slot = (struct slot){ 0 };
}

static size_t choose_size(struct model *model)
{
	size_t size = random_size(&model->seed, model->options->max_size);

	return model->live + size <= model->options->max_live ? size : 1 + size % BASE_ALIGNMENT;
}

static void allocate(struct model *model, struct slot *slot)
{
	int owner = (int)roll(model, ALLOCATORS);
	pin_allocator_t *allocator = model->allocators[owner];
	size_t size = choose_size(model);
	size_t alignment = roll(model, 4) ? 0 : (size_t)1 << roll(model, ALIGNMENT_BITS);
	bool zeroed = roll(model, 3) == 0;
	char *block;

	if (alignment)
		block = zeroed ? pin_aligned_calloc(alignment, size, 1, allocator)
			       : pin_aligned_alloc(alignment, size, allocator);
	else
		block = zeroed ? pin_calloc(1, size, allocator) : pin_alloc(size, allocator);
	expect(model, block);
	expect(model, !alignment || (uintptr_t)block % alignment == 0);
	expect(model, !zeroed || is_zeroed(block, size));
	admit(model, slot, block, size, owner);
}

static void resize(struct model *model, struct slot *slot)
{
	int asked = roll(model, 4) ? 0 : (int)roll(model, ALLOCATORS);
	int owner = asked ? asked : slot->owner;
	size_t size = choose_size(model);
	char *block = pin_realloc(slot->block, size, model->allocators[asked]);

	expect(model, block);
	expect(model, has_pattern(block, size < slot->size ? size : slot->size, slot->tag));
	forget(model, slot);
	admit(model, slot, block, size, owner);
}

static void free_under_hold(struct model *model, struct slot *slot)
{
	char *inside = slot->block + roll(model, slot->size);

	slot->held = true;
	slot->hold_ended = &model->hold_flags[model->step];
	expect(model, pin_hold(inside, flag_is_set, slot->hold_ended) == 0);
	pin_free(slot->block);
}

static void release(struct model *model, struct slot *slot)
{
	if (slot->held) {
		atomic_store(slot->hold_ended, true);
	} else {
		expect(model, has_pattern(slot->block, slot->size, slot->tag));
		pin_free(slot->block);
	}
	forget(model, slot);
}

static void use_slot(struct model *model, struct slot *slot)
{
	uint64_t choice = roll(model, 10);

	if (!slot->block) {
		allocate(model, slot);
	} else if (slot->held || choice < 6) {
		release(model, slot);
	} else {
		expect(model, has_pattern(slot->block, slot->size, slot->tag));
		if (choice < 9)
			resize(model, slot);
		else
			free_under_hold(model, slot);
	}
}

static void replace_allocator(struct model *model, int owner)
{
	size_t alignment = (size_t)BASE_ALIGNMENT << roll(model, 5);
	/* Never reached, but it makes the allocator count its bytes. */
	uintptr_t pool_size = roll(model, 2) ? PIN_ATV_DEFAULT : 4 * model->options->max_live;

	pin_destroy_allocator(model->allocators[owner]);
	for (struct slot *slot = model->slots; slot < model->slots + SLOTS; slot++)
		if (slot->block && slot->owner == owner && !slot->held)
			forget(model, slot);
	model->alignments[owner] = alignment;
	model->allocators[owner] =
		NEW_ALLOCATOR({ PIN_ATK_ALIGNMENT, alignment }, { PIN_ATK_POOL_SIZE, pool_size });
}

static void trim(struct model *model)
{
	pin_trim();
	for (const struct slot *slot = model->slots; slot < model->slots + SLOTS; slot++) {
		if (!slot->block)
			continue;
		expect(model, pin_state(slot->block) >= PIN_STATE_LOCKED);
		if (!slot->held)
			check_description(model, slot);
		judge(model, slot);
	}
}

static void take_step(struct model *model)
{
	switch (roll(model, 1000)) {
	case 0:
		trim(model);
		break;
	case 1:
		trim(model); /* ends the last reservation */
		expect(model, pin_reserve(choose_size(model), NULL) == 0);
		break;
	case 2:
	case 3:
		replace_allocator(model, 1 + (int)roll(model, ALLOCATORS - 1));
		break;
	default:
		use_slot(model, &model->slots[roll(model, SLOTS)]);
	}
}

void run_model(const struct model_options *options)
{
	struct model model = { .options = options, .seed = options->seed };

	model.alignments[0] = BASE_ALIGNMENT;
	model.hold_flags = calloc((size_t)options->steps, sizeof(*model.hold_flags));
	expect(&model, model.hold_flags);
	for (int owner = 1; owner < ALLOCATORS; owner++)
		replace_allocator(&model, owner);

	for (; model.step < options->steps; model.step++)
		take_step(&model);

	for (struct slot *slot = model.slots; slot < model.slots + SLOTS; slot++)
		if (slot->block)
			release(&model, slot);
	for (int owner = 1; owner < ALLOCATORS; owner++)
		pin_destroy_allocator(model.allocators[owner]);
	expect(&model, pin_wait_holds() == 0);
	free(model.hold_flags);
}
