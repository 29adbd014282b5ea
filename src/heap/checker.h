/* checker.h - tell AddressSanitizer and Valgrind which bytes the program may touch.
 *
 * Both are found at run time, so the library need not be built for them.  A client's pool is
 * left out: they replace its caller. */
#ifndef PIN_CHECKER_H
#define PIN_CHECKER_H

#include "heap/pool.h"

/* Added to each request, so that an overrun does not land in a neighbour. */
#define PIN_RED_ZONE PIN_LEAST_ALIGNMENT

bool pin_checker_is_present(void);

static inline size_t pin_with_red_zone(size_t size)
{
	return unlikely(pin_checker_is_present()) && size < PIN_LARGEST ? size + PIN_RED_ZONE
									: size;
}

/* Bytes that enter the heap, and bytes that leave it. */
void pin_checker_close(const struct pin_pool *pool, void *base, size_t size);
void pin_checker_forget(const struct pin_pool *pool, void *base, size_t size);

/* For the blocks of a pool that is checked. */
void pin_checker_allocated(void *block, size_t size, bool is_zero);
void pin_checker_resized(void *block, size_t old_size, size_t size);
void pin_checker_freed(void *block, size_t usable_size);

#endif
