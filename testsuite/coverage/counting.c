/* counting.c - have gcov count only what runs while all threads of the load are at work.
 *
 * gcov works most counts out from others, on the assumption that each function that was entered has
 * returned.  So no thread may be inside the library when the counts are cleared or written. */
#include "stress/crew.h"

void __gcov_reset(void);
void __gcov_dump(void);

/* The library's helper thread would not pause with the crew. */
__attribute__((constructor)) static void forbid_helper(void)
{
	if (pin_configure("threads=off") != 0)
		abort();
}

void on_all_started(void)
{
	__gcov_reset();
}

void on_all_paused(void)
{
	__gcov_dump();
}

/* gcov writes its counts at exit too, also in Check's own process, whose forks call the library. */
__attribute__((destructor)) static void forget_the_rest(void)
{
	__gcov_reset();
}
