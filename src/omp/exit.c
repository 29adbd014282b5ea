/* exit.c - stand between libgomp and the two ways in which it cleans up at exit. */
#include "omp/exit.h"

#include "base/compiler.h"
#include "omp/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static _Atomic pid_t started_in;

void pin_omp_note_device_started(void)
{
	pid_t none = 0;

	atomic_compare_exchange_strong(&started_in, &none, getpid());
}

static bool has_inherited_a_device(void)
{
	return atomic_load(&started_in) && atomic_load(&started_in) != getpid();
}

/* A module with target code calls this from its destructor. */
void GOMP_offload_unregister_ver(unsigned int version, const void *table, int type,
				 const void *data)
{
	if (!has_inherited_a_device())
		REAL(GOMP_offload_unregister_ver)(version, table, type, data);
}

static void run_unless_inherited(void *handler)
{
	if (!has_inherited_a_device())
		((void (*)(void))handler)();
}

static int is_in_libgomp(struct dl_phdr_info *object, size_t size, void *address)
{
	uintptr_t offset = (uintptr_t)address - object->dlpi_addr;

	(void)size;
	if (!strstr(object->dlpi_name, "libgomp") || strstr(object->dlpi_name, "libgomp-plugin"))
		return false;
	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_LOAD &&
		    offset - object->dlpi_phdr[i].p_vaddr < object->dlpi_phdr[i].p_memsz)
			return true;
	return false;
}

static _Atomic(__typeof__(&__cxa_atexit)) next_atexit;

/* Early, as dlsym waits for the loader's lock.  Other libraries' constructors may be earlier. */
static __attribute__((constructor)) void find_next_atexit(void)
{
	atomic_store(&next_atexit, dlsym(RTLD_NEXT, "__cxa_atexit"));
}

/* What atexit calls, with no argument for the handler.  libgomp has only the one. */
int __cxa_atexit(void (*handler)(void *), void *arg, void *module)
{
	if (!atomic_load(&next_atexit))
		find_next_atexit();
	if (!arg && dl_iterate_phdr(is_in_libgomp, handler))
		return atomic_load(&next_atexit)(run_unless_inherited, handler, module);
	return atomic_load(&next_atexit)(handler, arg, module);
}
