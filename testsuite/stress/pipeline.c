/* pipeline.c - producers whose caches are always empty, and consumers whose caches are full. */
#include "steps.h"

enum { PAIRS = CREW_SIZE / 2, PARCELS = 4, SMALL_PER_PARCEL = 200, LARGE_PER_PARCEL = 8 };

static struct queue {
	/* Stored with release and loaded with acquire: `sent` publishes a parcel and its blocks,
	 * and `freed` gives the parcel back. */
	atomic_size_t sent;
	atomic_size_t freed;
	struct batch parcels[PARCELS];
} queues[PAIRS];

/* All producers go through the classes in one order, so that they meet each other's consumers. */
static bool produce(struct queue *queue, struct member *member)
{
	size_t sent = atomic_load_explicit(&queue->sent, memory_order_relaxed);
	struct batch *parcel = &queue->parcels[sent % PARCELS];

	if (sent - atomic_load_explicit(&queue->freed, memory_order_acquire) == PARCELS)
		return false;
	batch_add_many(parcel, member, pin_class_size(sent % PIN_CLASS_COUNT), SMALL_PER_PARCEL);
	batch_add_many(parcel, member, any_large_size(member, 256 * KIB), LARGE_PER_PARCEL);
	batch_reorder(parcel, member);
	atomic_store_explicit(&queue->sent, sent + 1, memory_order_release);
	return true;
}

static bool consume(struct queue *queue)
{
	size_t freed = atomic_load_explicit(&queue->freed, memory_order_relaxed);

	if (freed == atomic_load_explicit(&queue->sent, memory_order_acquire))
		return false;
	batch_shrink(&queue->parcels[freed % PARCELS], 0);
	atomic_store_explicit(&queue->freed, freed + 1, memory_order_release);
	return true;
}

bool produce_or_consume(struct member *member)
{
	struct queue *queue = &queues[member->index / 2];

	return member->index % 2 == 0 ? produce(queue, member) : consume(queue);
}

void free_undelivered_blocks(void)
{
	for (struct queue *queue = queues; queue < queues + PAIRS; queue++)
		while (consume(queue))
			;
}
