/* trading.c - free blocks of every size from every other thread, in no order. */
#include "steps.h"

enum { NEW_BLOCKS = 600, SMALL_CLASSES = 24 };

static struct batch batches[CREW_SIZE];

static pthread_mutex_t market_lock = PTHREAD_MUTEX_INITIALIZER;
static struct batch market;

static void swap_with_market(struct batch *batch, struct member *member)
{
	pthread_mutex_lock(&market_lock);
	while (batch->count > 0 && market.count < BATCH_MOST)
		market.blocks[market.count++] = batch->blocks[--batch->count];
	for (size_t i = 0; i < batch->count; i++) {
		struct stamped_block *stall = &market.blocks[roll(member, market.count)];
		struct stamped_block offered = *stall;

		*stall = batch->blocks[i];
		batch->blocks[i] = offered;
	}
	pthread_mutex_unlock(&market_lock);
}

/* Each step has two sizes, so that what the market gives back is seldom what is wanted next. */
bool trade(struct member *member)
{
	struct batch *batch = &batches[member->index];

	for (int size = 0; size < 2; size++)
		batch_add_many(batch, member,
			       pin_class_size((unsigned int)roll(member, SMALL_CLASSES)),
			       NEW_BLOCKS / 2);
	swap_with_market(batch, member);
	batch_shrink(batch, 0);
	return true;
}

void free_traded_blocks(void)
{
	batch_shrink(&market, 0);
}
