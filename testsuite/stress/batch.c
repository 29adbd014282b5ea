/* batch.c - stamp blocks, and check the stamps.
 *
 * A block has its stamp at both ends and after every 4 KiB.  Large blocks and slabs start on such
 * a boundary, so two that overlap write to the same word.  Filling whole blocks would leave the
 * threads too little time inside the allocator to meet there. */
#include "batch.h"

#include "support/malloc-client.h"

#include <inttypes.h>

#define WORDS_BETWEEN_STAMPS (4 * KIB / sizeof(uint64_t))

static bool is_for_malloc;

void batch_use_mallocs_heap(void)
{
	ck_assert(set_up_mallocs_pool());
	is_for_malloc = true;
}

static size_t last_word(const struct stamped_block *block)
{
	return block->size / sizeof(uint64_t) - 1;
}

static void write_stamps(const struct stamped_block *block)
{
	for (size_t word = 0; word < last_word(block); word += WORDS_BETWEEN_STAMPS)
		block->words[word] = block->stamp;
	block->words[last_word(block)] = block->stamp;
}

static void check_stamp(const struct stamped_block *block, size_t word)
{
	ck_require(block->words[word] == block->stamp,
		   "word %zu of the %zu bytes at %p is %#" PRIx64 ", not the stamp %#" PRIx64, word,
		   block->size, (void *)block->words, block->words[word], block->stamp);
}

static void check_stamps(const struct stamped_block *block)
{
	for (size_t word = 0; word < last_word(block); word += WORDS_BETWEEN_STAMPS)
		check_stamp(block, word);
	check_stamp(block, last_word(block));
}

bool batch_add(struct batch *batch, struct member *member, size_t size)
{
	ck_require(batch->count < BATCH_MOST, "the batch is full");
	crew_checkpoint();
	uint64_t *words = is_for_malloc ? take_from_mallocs_pool(size) : pin_alloc(size, NULL);

	if (!words) {
		ck_require(member->may_be_refused && (is_for_malloc || errno == ENOMEM),
			   "%zu bytes were refused: %s", size, pin_last_error());
		member->refused++;
		return false;
	}
	struct stamped_block *block = &batch->blocks[batch->count++];
	uint64_t stamp = (uint64_t)(member->index + 1) << 56 | ++member->served;

	*block = (struct stamped_block){ words, size, stamp };
	write_stamps(block);
	return true;
}

void batch_add_many(struct batch *batch, struct member *member, size_t size, size_t count)
{
	while (count > 0 && batch_add(batch, member, size))
		count--;
}

static void swap(struct batch *batch, size_t one, size_t other)
{
	struct stamped_block block = batch->blocks[one];

	batch->blocks[one] = batch->blocks[other];
	batch->blocks[other] = block;
}

void batch_reorder(struct batch *batch, struct member *member)
{
	enum { KEEP, REVERSE, SHUFFLE, ORDERS };
	size_t order = roll(member, ORDERS);

	if (order == REVERSE)
		for (size_t i = 0; i < batch->count / 2; i++)
			swap(batch, i, batch->count - 1 - i);
	if (order == SHUFFLE)
		for (size_t i = 1; i < batch->count; i++)
			swap(batch, i, roll(member, i + 1));
}

void batch_shrink(struct batch *batch, size_t kept)
{
	while (batch->count > kept) {
		const struct stamped_block *block = &batch->blocks[--batch->count];

		check_stamps(block);
		crew_checkpoint();
		(is_for_malloc ? pin_malloc_free : pin_free)(block->words);
	}
}
