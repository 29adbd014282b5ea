/* hooks.h - live with a library that watches the memory calls by rewriting each module's table of
 * addresses, as UCX does in its mode "reloc".
 *
 * It does not see glibc's calls to itself.  So it tests whether malloc's unmapping shows, finds
 * that ours does, and trusts that for every block, although we pass some on to glibc. */
#ifndef PIN_PRELOAD_HOOKS_H
#define PIN_PRELOAD_HOOKS_H

#include "base/compiler.h"

#include <sys/mman.h>

/* What our table had at the start, or 0 before that. */
extern _Atomic uintptr_t pin_first_munmap;

static inline bool pin_are_calls_rerouted(void)
{
	return unlikely((uintptr_t)munmap != pin_load(&pin_first_munmap)) &&
	       pin_load(&pin_first_munmap);
}

PIN_COLD void pin_tell_hooks_of(void *glibcs_block);

/* For a block that glibc is about to free or move, and so perhaps to unmap. */
static inline void *pin_leaving(void *glibcs_block)
{
	if (pin_are_calls_rerouted())
		pin_tell_hooks_of(glibcs_block);
	return glibcs_block;
}

#endif
