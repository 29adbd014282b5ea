/* handoff.c - one thread allocates, another reads and frees.
 *
 * Blocks cross in parcels, so the ring costs two shared counter updates for
 * every PARCEL_BLOCKS operations. */
#include "tool/workloads/patterns.h"
#include "tool/workloads/population.h"
#include "tool/workloads/trial.h"

#include <sched.h>
#include <stdatomic.h>

#define PARCEL_BLOCKS 64
#define RING_PARCELS 16
#define SPINS_PER_YIELD 4096

struct ring {
	/* Stored with release and loaded with acquire: `sent` publishes a parcel
	 * and its blocks, and `freed` gives the parcel's room back. */
	_Alignas(CACHE_LINE_PAIR) _Atomic size_t sent;
	_Alignas(CACHE_LINE_PAIR) _Atomic size_t freed;
	_Alignas(CACHE_LINE_PAIR) atomic_bool closed;
	const struct heap *heap;
	const struct step *steps;
	size_t step_count; /* a multiple of PARCEL_BLOCKS */
	_Alignas(CACHE_LINE_PAIR) void *parcels[RING_PARCELS][PARCEL_BLOCKS];
};

/* The other thread may need this very CPU. */
static void keep_waiting(unsigned *spins)
{
	if (++*spins % SPINS_PER_YIELD == 0)
		sched_yield();
}

static void send_parcels(void *context, size_t count)
{
	struct ring *ring = context;
	size_t sent = atomic_load_explicit(&ring->sent, memory_order_relaxed);
	size_t room_until = sent;
	unsigned spins = 0;

	while (count-- > 0) {
		while (sent == room_until) {
			room_until = atomic_load_explicit(&ring->freed, memory_order_acquire) +
				     RING_PARCELS;
			if (sent == room_until)
				keep_waiting(&spins);
		}
		ring->heap->fill(ring->parcels[sent % RING_PARCELS],
				 ring->steps + sent * PARCEL_BLOCKS % ring->step_count,
				 PARCEL_BLOCKS);
		atomic_store_explicit(&ring->sent, ++sent, memory_order_release);
	}
}

static void *free_parcels(void *context)
{
	struct ring *ring = context;
	size_t freed = 0;
	unsigned spins = 0;

	while (!atomic_load_explicit(&ring->closed, memory_order_relaxed)) {
		size_t sent = atomic_load_explicit(&ring->sent, memory_order_acquire);

		if (freed == sent)
			keep_waiting(&spins);
		while (freed < sent) {
			ring->heap->drain(ring->parcels[freed % RING_PARCELS], PARCEL_BLOCKS);
			atomic_store_explicit(&ring->freed, ++freed, memory_order_release);
		}
	}
	return NULL;
}

void run_handoff(struct trial *trial, const struct shape *shape)
{
	struct ring *ring = map_table(1, sizeof(*ring));
	struct population population;

	bind_to_cpu(0);
	population_create(&population, trial->heap, shape, 1);
	ring->heap = trial->heap;
	ring->steps = population.steps;
	ring->step_count = shape->steps;

	pthread_t consumer = start_on_cpu(1, free_parcels, ring);

	trial_time(trial, send_parcels, ring, PARCEL_BLOCKS);
	atomic_store_explicit(&ring->closed, true, memory_order_relaxed);
	pthread_join(consumer, NULL);
	trial_note_memory(trial, population.live_bytes);
}
