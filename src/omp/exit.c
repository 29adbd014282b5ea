/* exit.c - stand between libgomp and the two ways in which it cleans up at exit. */
#include "omp/exit.h"

#include "base/compiler.h"
#include "omp/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

static _Atomic pid_t started_in;
static atomic_bool has_seen_handler;

/* libgomp's code.  Threads that race store the same, before started_in. */
static _Atomic uintptr_t code_start;
static _Atomic size_t code_size;

static int note_segment_of(struct dl_phdr_info *object, size_t size, void *function)
{
	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		uintptr_t start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;

		if (object->dlpi_phdr[i].p_type == PT_LOAD &&
		    (uintptr_t)function - start < object->dlpi_phdr[i].p_memsz) {
			atomic_store(&code_start, start);
			atomic_store(&code_size, object->dlpi_phdr[i].p_memsz);
			return true;
		}
	}
	return false;
}

void pin_omp_note_device_started(void)
{
	pid_t none = 0;

	if (!atomic_load(&started_in))
		dl_iterate_phdr(note_segment_of, REAL(omp_target_alloc));
	atomic_compare_exchange_strong(&started_in, &none, getpid());
}

bool pin_omp_sees_exit_handlers(void)
{
	return atomic_load(&has_seen_handler);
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
	if (!has_inherited_a_device() ||
	    (uintptr_t)handler - atomic_load(&code_start) >= atomic_load(&code_size))
		((void (*)(void *))handler)(NULL);
}

/* ThreadSanitizer calls atexit before it has started. */
#define UNINSTRUMENTED __attribute__((no_sanitize("thread")))

static _Atomic(__typeof__(&__cxa_atexit)) next_atexit;

/* Early, as dlsym waits for the loader's lock.  Other libraries' constructors may be earlier. */
static UNINSTRUMENTED __attribute__((constructor)) void find_next_atexit(void)
{
	atomic_store(&next_atexit, dlsym(RTLD_NEXT, "__cxa_atexit"));
}

/* What atexit calls, with no argument for the handler.  Whose handler it is cannot be looked up
 * here, as in a forked child the loader's lock may be taken for good. */
UNINSTRUMENTED int __cxa_atexit(void (*handler)(void *), void *arg, void *module)
{
	if (!atomic_load(&next_atexit))
		find_next_atexit();
	atomic_store(&has_seen_handler, true);
	if (!arg)
		return atomic_load(&next_atexit)(run_unless_inherited, handler, module);
	return atomic_load(&next_atexit)(handler, arg, module);
}
