/* resident.c - keep a shared object that embeds the static library from being unloaded.
 *
 * Threads keep pointers into the library, and run its destructors when they exit.  libpinalloc.so
 * is linked with -z nodelete, but we have no say in how a runtime is linked. */
#include "api/resident.h"

#include <dlfcn.h>
#include <sys/auxv.h>

static void *program_base(void)
{
	Dl_info program;

	return dladdr((void *)getauxval(AT_ENTRY), &program) ? program.dli_fbase : NULL;
}

__attribute__((constructor)) void pin_stay_resident(void)
{
	Dl_info self;

	if (PIN_IS_STATIC && dladdr((void *)pin_stay_resident, &self) &&
	    self.dli_fbase != program_base() &&
	    !dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		dlerror();
}
