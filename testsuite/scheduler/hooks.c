/* hooks.c - what code that was compiled with -fsanitize=thread calls, in place of the sanitizer.
 *
 * Every access goes to the race detector, and every atomic one is a point for the scheduler.  Since
 * one thread runs at a time, a plain operation does the atomic one's work. */
#include "races.h"
#include "scheduler.h"

/* The compiler declares them where it calls them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static bool acquires(int order)
{
	return order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE;
}

static bool releases(int order)
{
	return order >= __ATOMIC_RELEASE;
}

static void note_load(const volatile void *address, size_t size, int order, const void *place)
{
	if (acquires(order))
		races_acquire(address);
	races_access(address, size, ACCESS_ATOMIC | ACCESS_READ, place);
}

static void note_store(volatile void *address, size_t size, int order, const void *place)
{
	races_access(address, size, ACCESS_ATOMIC | ACCESS_WRITE, place);
	if (releases(order))
		races_release(address, false);
	else
		races_drop_releases(address);
}

static void note_update(volatile void *address, size_t size, int order, const void *place)
{
	if (acquires(order))
		races_acquire(address);
	races_access(address, size, ACCESS_ATOMIC | ACCESS_WRITE, place);
	if (releases(order))
		races_release(address, true);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is one */
#define UPDATE(bits, type, name, result)                                                 \
	type __tsan_atomic##bits##_##name(volatile type *address, type value, int order) \
	{                                                                                \
		may_switch(CALLER);                                                      \
		note_update(address, sizeof(type), order, CALLER);                       \
		type old = *address;                                                     \
                                                                                         \
		*address = (type)(result);                                               \
		return old;                                                              \
	}

#define ATOMICS(bits, type)                                                                        \
	type __tsan_atomic##bits##_load(const volatile type *address, int order)                   \
	{                                                                                          \
		may_switch(CALLER);                                                                \
		note_load(address, sizeof(type), order, CALLER);                                   \
		return *address;                                                                   \
	}                                                                                          \
	void __tsan_atomic##bits##_store(volatile type *address, type value, int order)            \
	{                                                                                          \
		may_switch(CALLER);                                                                \
		note_store(address, sizeof(type), order, CALLER);                                  \
		*address = value;                                                                  \
	}                                                                                          \
	static type swap_if_##bits(volatile type *address, type expected, type value, int order,   \
				   int order_if_not, const void *place)                            \
	{                                                                                          \
		may_switch(place);                                                                 \
		type old = *address;                                                               \
                                                                                                   \
		if (old == expected) {                                                             \
			note_update(address, sizeof(type), order, place);                          \
			*address = value;                                                          \
		} else {                                                                           \
			note_load(address, sizeof(type), order_if_not, place);                     \
		}                                                                                  \
		return old;                                                                        \
	}                                                                                          \
	type __tsan_atomic##bits##_compare_exchange_val(volatile type *address, type expected,     \
							type value, int order, int order_if_not)   \
	{                                                                                          \
		return swap_if_##bits(address, expected, value, order, order_if_not, CALLER);      \
	}                                                                                          \
	int __tsan_atomic##bits##_compare_exchange_strong(volatile type *address, type *expected,  \
							  type value, int order, int order_if_not) \
	{                                                                                          \
		type hoped = *expected;                                                            \
                                                                                                   \
		*expected = swap_if_##bits(address, hoped, value, order, order_if_not, CALLER);    \
		return *expected == hoped;                                                         \
	}                                                                                          \
	__typeof__(__tsan_atomic##bits##_compare_exchange_strong)                                  \
		__tsan_atomic##bits##_compare_exchange_weak                                        \
		__attribute__((alias("__tsan_atomic" #bits "_compare_exchange_strong")));          \
	UPDATE(bits, type, exchange, value)                                                        \
	UPDATE(bits, type, fetch_add, old + value)                                                 \
	UPDATE(bits, type, fetch_sub, old - value)                                                 \
	UPDATE(bits, type, fetch_and, value &old)                                                  \
	UPDATE(bits, type, fetch_or, old | value)
/* NOLINTEND(bugprone-macro-parentheses) */

ATOMICS(8, uint8_t)
ATOMICS(16, uint16_t)
ATOMICS(32, uint32_t)
ATOMICS(64, uint64_t)

#define PLAIN_ACCESS(name, size, kind)                     \
	void __tsan_##name##size(void *address)            \
	{                                                  \
		races_access(address, size, kind, CALLER); \
	}

#define PLAIN(size)                                     \
	PLAIN_ACCESS(read, size, ACCESS_READ)           \
	PLAIN_ACCESS(write, size, ACCESS_WRITE)         \
	PLAIN_ACCESS(unaligned_read, size, ACCESS_READ) \
	PLAIN_ACCESS(unaligned_write, size, ACCESS_WRITE)

PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)
PLAIN(16)

void __tsan_read_range(void *address, size_t size)
{
	races_access(address, size, ACCESS_READ, CALLER);
}

void __tsan_write_range(void *address, size_t size)
{
	races_access(address, size, ACCESS_WRITE, CALLER);
}

/* These have nothing to do here. */
void __tsan_init(void)
{
}

void __tsan_func_entry(void *caller)
{
	(void)caller;
}

void __tsan_func_exit(void)
{
}

void __tsan_atomic_signal_fence(int order)
{
	(void)order;
}
