/* hooks.c - show a hook on munmap what glibc may unmap behind its back. */
#include "preload/hooks.h"

#include "preload/glibc.h"

_Atomic uintptr_t pin_first_munmap;

/* A hook must drop what it knows of a range before the kernel unmaps it.  The kernel then refuses
 * this call, as the address is not that of a page. */
void pin_tell_hooks_of(void *glibcs_block)
{
	PIN_KEEP_ERRNO;

	munmap((char *)glibcs_block + 1, pin_glibc_usable_size(glibcs_block) - 1);
}
