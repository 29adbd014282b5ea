/* libc-table.c - walk the loader's list as far as libc, and rewrite entries of its symbol table. */
#include "preload/libc-table.h"

#include "base/compiler.h"
#include "base/redirect.h"
#include "base/symbols.h"

#include <string.h>

static const char *const family[] = {
	"malloc",
	"calloc",
	"realloc",
	"reallocarray",
	"free",
	"free_sized",
	"free_aligned_sized",
	"memalign",
	"aligned_alloc",
	"posix_memalign",
	"valloc",
	"pvalloc",
	"malloc_usable_size",
	"malloc_trim",

	/* Not mmap and madvise: an MPI library looks for libc's own, to patch their code. */
	"mprotect",
	"pkey_mprotect",
	"mlock",
	"mlock2",
	"munlock",
	"mlockall",
	"munlockall",
};

struct neighbours {
	const struct link_map *ours; /* NULL if we come after libc, and so hide nothing */
	const struct link_map *libc;
};

static bool is_named(const struct link_map *library, const char *prefix)
{
	return strncmp(basename(library->l_name ?: ""), prefix, strlen(prefix)) == 0;
}

static struct pin_library tables_of(const struct link_map *library)
{
	return (struct pin_library){ library->l_addr, library->l_ld };
}

static struct neighbours find_neighbours(void)
{
	struct neighbours found = { .libc = _r_debug.r_map };

	for (; found.libc && !pin_find_function(tables_of(found.libc), "gnu_get_libc_version");
	     found.libc = found.libc->l_next)
		if (found.libc->l_ld == _DYNAMIC)
			found.ours = found.libc;
	return found;
}

/* Our other replacement may be preloaded too, and would lead back here. */
void *pin_find_next(const char *name)
{
	struct neighbours found = find_neighbours();
	void *address = NULL;

	if (!found.libc)
		return NULL;
	for (const struct link_map *library = found.ours ? found.ours->l_next : found.libc;
	     !address && library != found.libc; library = library->l_next)
		if (!is_named(library, "libpinalloc"))
			address = pin_find_function(tables_of(library), name);
	return address ?: pin_find_function(tables_of(found.libc), name);
}

/* Then its free would get our blocks. */
static bool is_hidden_by_another(const struct link_map *ours)
{
	for (const struct link_map *library = _r_debug.r_map; library != ours;
	     library = library->l_next)
		if (pin_find_function(tables_of(library), "free"))
			return true;
	return false;
}

int pin_redirect_family(void)
{
	struct neighbours found = find_neighbours();

	if (!found.ours || !found.libc || is_hidden_by_another(found.ours))
		return 0;
	return pin_redirect(found.libc, family, PIN_COUNT_OF(family));
}
