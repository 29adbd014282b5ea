/* compiler.h - attributes, atomics shorthand and integer helpers. */
#ifndef PIN_COMPILER_H
#define PIN_COMPILER_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define PIN_INLINE static inline __attribute__((always_inline))
#define PIN_NOINLINE __attribute__((noinline))
#define PIN_HOT __attribute__((hot, aligned(64))) /* in as few cache lines as can be */
#define PIN_COLD __attribute__((cold, noinline))
#define PIN_PRINTF(text, first) __attribute__((format(printf, text, first)))

#ifdef __has_feature
#define PIN_BUILT_WITH_TSAN __has_feature(thread_sanitizer)
#elif defined(__SANITIZE_THREAD__)
#define PIN_BUILT_WITH_TSAN 1
#else
#define PIN_BUILT_WITH_TSAN 0
#endif

#if defined(__SANITIZE_ADDRESS__) || PIN_BUILT_WITH_TSAN
#define PIN_SANITIZER_OWNS_MALLOC 1
#else
#define PIN_SANITIZER_OWNS_MALLOC 0
#endif

/* Exported to our own front ends, and to nobody else: see api/frontend.h. */
#ifdef PIN_STATIC_BUILD
#define PIN_PRIVATE
#define PIN_IS_STATIC 1
#else
#define PIN_PRIVATE __attribute__((visibility("default")))
#define PIN_IS_STATIC 0
#endif

/* Any other TLS model may call malloc.  Keep these few and small, so that the
 * library can still be loaded late.  musl loads no library late that uses this
 * one, and calls no malloc for the others. */
#ifdef __GLIBC__
#define PIN_TLS __thread __attribute__((tls_model("initial-exec")))
#else
#define PIN_TLS __thread
#endif

#define PIN_CACHE_LINE 64
#define PIN_KIB ((size_t)1 << 10)
#define PIN_MIB ((size_t)1 << 20)
#define PIN_GIB ((size_t)1 << 30)

#define PIN_PASTE(first, second) first##second
#define PIN_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PIN_CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* For atomics that publish no other data. */
#define pin_load(object) atomic_load_explicit(object, memory_order_relaxed)
#define pin_store(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define pin_add(object, value) atomic_fetch_add_explicit(object, value, memory_order_relaxed)
#define pin_sub(object, value) atomic_fetch_sub_explicit(object, value, memory_order_relaxed)

static inline void pin_restore_errno(const int *saved)
{
	errno = *saved;
}

/* Until the end of the scope. */
#define PIN_KEEP_ERRNO \
	const int saved_errno __attribute__((cleanup(pin_restore_errno), unused)) = errno

static inline size_t pin_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t pin_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline size_t pin_clamp(size_t value, size_t low, size_t high)
{
	return pin_min(pin_max(value, low), high);
}

/* a - b, but not below zero. */
static inline size_t pin_excess(size_t a, size_t b)
{
	return a > b ? a - b : 0;
}

static inline bool pin_is_power_of_two(size_t value)
{
	return value != 0 && (value & (value - 1)) == 0;
}

static inline size_t pin_round_down(size_t value, size_t power_of_two)
{
	return value & ~(power_of_two - 1);
}

static inline size_t pin_round_up(size_t value, size_t power_of_two)
{
	return pin_round_down(value + power_of_two - 1, power_of_two);
}

static inline char *pin_align_down(const void *address, size_t power_of_two)
{
	return (char *)address - ((uintptr_t)address & (power_of_two - 1));
}

static inline char *pin_align_up(const void *address, size_t power_of_two)
{
	return (char *)address + (-(uintptr_t)address & (power_of_two - 1));
}

static inline unsigned int pin_log2(size_t value)
{
	return 63U ^ (unsigned int)__builtin_clzll(value);
}

static inline void pin_sub_to_zero(_Atomic size_t *figure, size_t amount)
{
	for (size_t old = pin_load(figure);
	     !atomic_compare_exchange_weak(figure, &old, pin_excess(old, amount));)
		;
}

#endif
