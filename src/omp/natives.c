/* natives.c - keep a list of them for each allocator, and number the threads.
 *
 * Both lists only grow, at the front, so they need no lock.  A thread that ends passes its number
 * on, or a program that keeps making threads would run out of allocators. */
#include "omp/natives.h"

#include "api/frontend.h"

#include <pthread.h>
#include <stdlib.h>

/* A thread goes by the address of its seat. */
struct seat {
	struct seat *next;
	atomic_bool is_taken;
};

struct pin_omp_native {
	struct pin_omp_native *next;
	const struct seat *seat; /* NULL if it serves every thread */
	bool is_drivers;
	pin_allocator_t *allocator;
};

static _Atomic(struct seat *) seats;
static pthread_key_t own_seat;
static bool has_key;

static void leave_seat(void *seat)
{
	atomic_store(&((struct seat *)seat)->is_taken, false);
}

static void create_key(void)
{
	has_key = pthread_key_create(&own_seat, leave_seat) == 0;
}

static struct seat *take_seat(void)
{
	struct seat *seat = atomic_load(&seats);

	while (seat && atomic_exchange(&seat->is_taken, true))
		seat = seat->next;
	if (seat || !(seat = malloc(sizeof(*seat))))
		return seat;
	atomic_init(&seat->is_taken, true);
	seat->next = atomic_load(&seats);
	while (!atomic_compare_exchange_weak(&seats, &seat->next, seat))
		;
	return seat;
}

/* Threads that can have none share one pool_size. */
static const struct seat *find_seat(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_key);
	struct seat *seat = has_key ? pthread_getspecific(own_seat) : NULL;

	if (seat || !has_key || !(seat = take_seat()) || pthread_setspecific(own_seat, seat) == 0)
		return seat;
	leave_seat(seat);
	return NULL;
}

bool pin_omp_counts_by_thread(const struct pin_omp_traits *traits)
{
	return traits->value[PIN_ATK_ACCESS] == PIN_ATV_THREAD &&
	       traits->value[PIN_ATK_POOL_SIZE] != PIN_ATV_DEFAULT;
}

static pin_allocator_t *search(const struct pin_omp_native *native,
			       const struct pin_omp_native *key)
{
	while (native && (native->seat != key->seat || native->is_drivers != key->is_drivers))
		native = native->next;
	return native ? native->allocator : NULL;
}

static void destroy(struct pin_omp_native *native)
{
	pin_omp_table_remove((uintptr_t)native->allocator);
	pin_destroy_allocator(native->allocator);
	free(native);
}

/* Of threads that race to make the same, all but the first give theirs up. */
static pin_allocator_t *add(struct pin_omp_allocator *allocator, const struct pin_omp_native *key)
{
	struct pin_omp_native *native = malloc(sizeof(*native));

	if (!native)
		return NULL;
	*native = *key;
	native->allocator = pin_omp_create_native(&allocator->traits, key->is_drivers);
	native->next = atomic_load(&allocator->natives);
	if (native->allocator && pin_omp_table_add((uintptr_t)native->allocator, allocator))
		while (!search(native->next, key))
			if (atomic_compare_exchange_weak(&allocator->natives, &native->next,
							 native))
				return native->allocator;
	pin_allocator_t *winner = search(native->next, key);

	destroy(native);
	return winner;
}

pin_allocator_t *pin_omp_native_for(const struct pin_omp_allocator *allocator, bool is_drivers)
{
	struct pin_omp_native key = {
		.seat = pin_omp_counts_by_thread(&allocator->traits) ? find_seat() : NULL,
		.is_drivers = is_drivers,
	};

	return search(atomic_load(&allocator->natives), &key)
		       ?: add(pin_omp_table_find(allocator->handle), &key);
}

void pin_omp_destroy_natives(struct pin_omp_allocator *allocator)
{
	for (struct pin_omp_native *native = atomic_load(&allocator->natives), *next; native;
	     native = next) {
		next = native->next;
		destroy(native);
	}
}
