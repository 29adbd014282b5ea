/* blocks.c - a map of the bytes that the test has been handed, and the stamps in them. */
#include "blocks.h"

#include "devices.h"
#include "kernel.h"
#include "libc.h"
#include "plan.h"
#include "races.h"
#include "scheduler.h"

enum { UNIT = 16 };

static bool is_handed_out[ARENA_SIZE / UNIT];
static uint64_t last_stamp;

static void set_handed_out(const struct block *block, bool value)
{
	bool *units = &is_handed_out[kernel_offset_of(block->base) / UNIT];

	if (memchr(units, value, block->size / UNIT))
		fail("the block at %p overlaps another", (void *)block->base);
	memset(units, value, block->size / UNIT);
}

static uint64_t *first_word(const struct block *block)
{
	return (uint64_t *)(void *)block->base;
}

static uint64_t *last_word(const struct block *block)
{
	return (uint64_t *)(void *)(block->base + block->size) - 1;
}

static void touch(const struct block *block, const void *place)
{
	expect(kernel_has_mapped(block->base, block->size));
	races_access(first_word(block), sizeof(uint64_t), ACCESS_WRITE, place);
	races_access(last_word(block), sizeof(uint64_t), ACCESS_WRITE, place);
}

void check_stamps(const struct block *block)
{
	touch(block, CALLER);
	expect(*first_word(block) == block->stamp && *last_word(block) == block->stamp);
}

void disown_block(struct block *block)
{
	set_handed_out(block, false);
	block->base = NULL;
}

static void admit(struct block *block)
{
	expect((uintptr_t)block->base % UNIT == 0);
	set_handed_out(block, true);
	touch(block, CALLER);
	*first_word(block) = *last_word(block) = block->stamp = ++last_stamp;
	expect(block->source == FROM_MALLOC || is_pinned_as_planned(block->base, block->size));
}

static void note_refusal(const struct block *block)
{
	bool has_cause = plan.budget != SIZE_MAX || plan.memlock_limit != SIZE_MAX ||
			 plan.failure_percent > 0 || block->allocator;

	if (plan.fitting_size || !has_cause)
		fail("a request that fits was refused: %s",
		     block->source == FROM_MALLOC ? "by malloc" : pin_last_error());
}

static void *register_new_pages(size_t size)
{
	char *pages = kernel_map(size);

	if (pin_register(pages, size) == 0)
		return pages;
	simulated_munmap(pages, size);
	return NULL;
}

static char *ask_for(const struct block *block, size_t alignment, bool is_zeroed)
{
	if (block->source == FROM_PIN_REGISTER)
		return register_new_pages(block->size);
	if (block->source == FROM_MALLOC)
		return is_zeroed   ? tested_calloc(1, block->size)
		       : alignment ? tested_memalign(alignment, block->size)
				   : tested_malloc(block->size);
	return is_zeroed   ? pin_calloc(1, block->size, block->allocator)
	       : alignment ? pin_aligned_alloc(alignment, block->size, block->allocator)
			   : pin_alloc(block->size, block->allocator);
}

struct block get_block(enum source source, size_t size, pin_allocator_t *allocator)
{
	struct block block = { .size = size, .source = source, .allocator = allocator };
	bool is_odd = source != FROM_PIN_REGISTER && !plan.fitting_size && roll(16) == 0;
	bool is_zeroed = is_odd && roll(2);
	size_t alignment = is_odd && !is_zeroed ? (size_t)UNIT << roll(12) : 0;

	block.base = ask_for(&block, alignment, is_zeroed);
	if (!block.base) {
		note_refusal(&block);
		return block;
	}
	expect(!alignment || (uintptr_t)block.base % alignment == 0);
	expect(!is_zeroed || (*first_word(&block) | *last_word(&block)) == 0);
	admit(&block);
	return block;
}

void resize_block(struct block *block, size_t size)
{
	if (!block->base || block->source == FROM_PIN_REGISTER)
		return;
	check_stamps(block);
	set_handed_out(block, false);
	char *moved = block->source == FROM_MALLOC ? tested_realloc(block->base, size)
						   : pin_realloc(block->base, size, NULL);

	if (!moved) {
		note_refusal(block);
		set_handed_out(block, true);
		check_stamps(block);
		return;
	}
	block->base = moved;
	expect(*first_word(block) == block->stamp);
	expect(size < block->size || *last_word(block) == block->stamp);
	block->size = size;
	admit(block);
}

/* The pages of a range stay mapped, as a failing plugin may keep its registration for a while. */
void put_block(struct block *block)
{
	struct block old = *block;

	if (!old.base)
		return;
	check_stamps(block);
	disown_block(block);
	if (old.source == FROM_PIN_ALLOC)
		pin_free(old.base);
	else if (old.source == FROM_MALLOC)
		tested_free(old.base);
	else
		expect(pin_unregister(old.base, old.size) == 0);
}
