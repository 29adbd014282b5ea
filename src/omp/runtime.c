/* runtime.c - find the OpenMP runtime whose routines this library hides.
 *
 * No lock is taken, because runtimes call in from their constructors, under the loader's lock.
 * Threads that race here find the same addresses, and the first to store one wins. */
#include "omp/runtime.h"

#include "api/frontend.h"
#include "base/redirect.h"
#include "base/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#define NAME_OF(name) #name,
static const char *const routine_names[] = { PIN_OMP_ROUTINES(NAME_OF) };

/* Every runtime with allocators has this routine, and this library does not replace the other. */
static const char allocator_routine[] = "omp_init_allocator";
static const char runtime_routine[] = "omp_get_initial_device";

enum family { UNKNOWN, GNU, LLVM };

static _Atomic enum family family; /* of the first runtime; stored before its routines */
void *_Atomic pin_omp_routines[PIN_OMP_ROUTINE_COUNT];

/* Unlike dlsym(), leaves nothing behind for the program's next dlerror(). */
static void *find_symbol(void *library, const char *name)
{
	void *address = dlsym(library, name);

	if (!address)
		(void)dlerror();
	return address;
}

static void *open_library(const char *name, int flags)
{
	void *library = dlopen(name, RTLD_LAZY | flags);

	if (!library)
		(void)dlerror();
	return library;
}

static bool in_one_library(const void *first, const void *second)
{
	Dl_info one;
	Dl_info other;

	return dladdr(first, &one) && dladdr(second, &other) && one.dli_fbase == other.dli_fbase;
}

static void set_if_missing(int routine, void *address)
{
	void *missing = NULL;

	/* Release, paired with the acquire in pin_omp_found_routine(). */
	atomic_compare_exchange_strong_explicit(&pin_omp_routines[routine], &missing, address,
						memory_order_release, memory_order_relaxed);
}

static void take_if_missing(void *library, int routine)
{
	set_if_missing(routine, find_symbol(library, routine_names[routine]));
}

/* Those that may be given one of our blocks or allocators.  Not omp_init_allocator, by which
 * adopt() knows a runtime. */
static void redirect(void *runtime)
{
	static const char *const names[] = {
		"omp_alloc",
		"omp_aligned_alloc",
		"omp_calloc",
		"omp_aligned_calloc",
		"omp_realloc",
		"omp_free",
		"omp_destroy_allocator",
		"omp_destroy_allocator_",
		"omp_set_default_allocator",
		"omp_set_default_allocator_",
		"omp_get_default_allocator",
		"omp_get_default_allocator_",
		"GOMP_alloc",
		"GOMP_free",
		"__kmpc_alloc",
		"__kmpc_aligned_alloc",
		"__kmpc_calloc",
		"__kmpc_realloc",
		"__kmpc_free",
		"__kmpc_destroy_allocator",
	};
	struct link_map *library;

	/* Unless we come first for every module, one could get some routines from each library. */
	if (in_one_library(find_symbol(open_library(NULL, 0), "omp_get_default_allocator_"),
			   names) &&
	    dlinfo(runtime, RTLD_DI_LINKMAP, &library) == 0)
		pin_redirect(library, names, PIN_COUNT_OF(names));
}

/* Takes the routines that are still missing from `library`.  A runtime is never closed. */
static void adopt(void *library)
{
	enum family unknown = UNKNOWN;

	if (!library)
		return;
	/* A library that is linked to this one would lead back here. */
	if (in_one_library(find_symbol(library, allocator_routine),
			   find_symbol(library, runtime_routine))) {
		bool is_first = atomic_compare_exchange_strong(
			&family, &unknown, find_symbol(library, "__kmpc_alloc") ? LLVM : GNU);

		for (int routine = 0; routine < PIN_OMP_ROUTINE_COUNT; routine++)
			take_if_missing(library, routine);
		if (is_first)
			redirect(library);
	} else if (in_one_library(find_symbol(library, "omp_target_alloc"),
				  find_symbol(library, "omp_target_memcpy"))) {
		set_if_missing(PIN_OMP_ROUTINE_pin_omp_count_targets,
			       find_symbol(library, "omp_get_num_devices"));
		for (int routine = PIN_OMP_ROUTINE_omp_target_is_present;
		     routine < PIN_OMP_ROUTINE_COUNT; routine++)
			take_if_missing(library, routine);
	} else {
		dlclose(library);
	}
}

/* Adopts the runtime that the program would have called without this library. */
static void adopt_next(const char *routine_name)
{
	void *address = find_symbol(RTLD_NEXT, routine_name);
	Dl_info library;

	if (address && dladdr(address, &library))
		adopt(open_library(library.dli_fname, RTLD_NOLOAD));
}

/* Looking up now keeps the first allocation from waiting for the loader's lock, which a
 * constructor that runs a parallel region holds. */
__attribute__((constructor)) static void adopt_at_start(void)
{
	pin_core.enter_as_guest();
	adopt_next(allocator_routine);
	adopt_next("__tgt_register_lib");
}

struct search {
	int skip;
	char path[PATH_MAX];
};

/* Goes by a part of the name, because Python wheels rename their copy of the runtime. */
static int copy_candidate(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct search *search = arg;

	(void)size;
	if (!strstr(strrchr(object->dlpi_name, '/') ?: object->dlpi_name, "omp") ||
	    search->skip-- > 0)
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
	return 1;
}

/* RTLD_NEXT misses a runtime that came with an RTLD_LOCAL module.  Each candidate is opened
 * after the walk, since dlopen() from within would take the loader's locks in reverse. */
static void adopt_loaded(enum pin_omp_routine routine)
{
	for (int candidate = 0; !pin_omp_found_routine(routine); candidate++) {
		struct search search = { .skip = candidate };

		if (!dl_iterate_phdr(copy_candidate, &search))
			return;
		adopt(open_library(search.path, RTLD_NOLOAD));
	}
}

/* The linker drops the runtime under --as-needed if this library defines all that is used. */
static void adopt_installed(enum pin_omp_routine routine)
{
	static const char *const names[] = { "libgomp.so.1", "libomp.so.5", "libomp.so",
					     "libiomp5.so" };
	size_t first = strstr(routine_names[routine], "kmpc") ? 1 : 0;

	for (size_t i = first; i < PIN_COUNT_OF(names) && !pin_omp_found_routine(routine); i++)
		adopt(open_library(names[i], RTLD_LOCAL));
}

static int adopt_from_tables(struct dl_phdr_info *object, size_t size, void *unused)
{
	struct pin_library library = { .base = object->dlpi_addr };
	enum family unknown = UNKNOWN;

	(void)size;
	(void)unused;
	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
			library.dynamic = (void *)(library.base + object->dlpi_phdr[i].p_vaddr);
	if (!pin_find_function(library, allocator_routine) ||
	    !pin_find_function(library, runtime_routine))
		return 0;
	atomic_compare_exchange_strong(&family, &unknown,
				       pin_find_function(library, "__kmpc_alloc") ? LLVM : GNU);
	for (int routine = 0; routine < PIN_OMP_ROUTINE_COUNT; routine++)
		set_if_missing(routine, pin_find_function(library, routine_names[routine]));
	return 0;
}

/* A constructor may be keeping the loader while it waits for this thread of its team.  The runtime
 * then has threads, and so cannot be unloaded, although we have no handle on it. */
static bool adopt_without_loader(enum pin_omp_routine routine)
{
	if (pin_core.await_loader(PIN_WAIT_FOR_CALLING_PLUGIN))
		return false;
	dl_iterate_phdr(adopt_from_tables, NULL);
	return pin_omp_found_routine(routine);
}

void *pin_omp_find_routine(enum pin_omp_routine routine)
{
	if (adopt_without_loader(routine))
		return pin_omp_found_routine(routine);
	adopt_next(routine_names[routine]);
	adopt_loaded(routine);
	take_if_missing(RTLD_NEXT, routine); /* from another maker's OpenACC, say */
	if (!pin_omp_found_routine(PIN_OMP_ROUTINE_omp_init_allocator))
		adopt_installed(routine);
	if (!pin_omp_found_routine(routine))
		pin_fatal("no OpenMP runtime in this process has %s; link the program with the "
			  "flags of pinalloc-omp.pc and -fopenmp",
			  routine_names[routine]);
	return pin_omp_found_routine(routine);
}

static int find_either(struct dl_phdr_info *object, size_t size, void *arg)
{
	const char *const *texts = arg;

	(void)size;
	return strstr(object->dlpi_name, texts[0])   ? 1
	       : strstr(object->dlpi_name, texts[1]) ? 2
						     : 0;
}

bool pin_omp_is_loaded_before(const char *first, const char *second)
{
	return dl_iterate_phdr(find_either, (const char *[]){ first, second }) == 1;
}

bool pin_omp_is_defined(const char *name)
{
	return find_symbol(RTLD_DEFAULT, name);
}

bool pin_omp_runtime_is_llvm(void)
{
	(void)REAL(omp_init_allocator);
	return atomic_load_explicit(&family, memory_order_relaxed) == LLVM;
}
