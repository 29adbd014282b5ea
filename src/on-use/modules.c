/* modules.c - read the modules' relocations for the driver's names. */
#include "on-use/modules.h"

#include "on-use/driver.h"

#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

struct tables {
	const ElfW(Sym) * symbols;
	const char *names;
	const ElfW(Rela) * relocations[2]; /* of data, and of the PLT */
	size_t bytes[2];
	size_t nameless; /* at the start of the first */
};

struct survey {
	size_t position;
	bool has_driver;
	char unknown[64];
};

/* Under the loader's lock on its list, which dl_iterate_phdr holds. */
static size_t surveyed;
static unsigned long long unloadings;

static const ElfW(Phdr) * find_segment(const struct dl_phdr_info *module, ElfW(Word) type)
{
	for (int i = 0; i < module->dlpi_phnum; i++)
		if (module->dlpi_phdr[i].p_type == type)
			return &module->dlpi_phdr[i];
	return NULL;
}

static struct tables read_tables(const struct dl_phdr_info *module)
{
	const ElfW(Phdr) *segment = find_segment(module, PT_DYNAMIC);
	struct tables tables = { 0 };

	if (!segment)
		return tables;
	for (const ElfW(Dyn) *entry = (const void *)(module->dlpi_addr + segment->p_vaddr);
	     entry->d_tag != DT_NULL; entry++) {
		/* The loader relocates the entries only where they are writable. */
		uintptr_t value = entry->d_un.d_val;
		const void *address =
			(const void *)(value < module->dlpi_addr ? value + module->dlpi_addr
								 : value);

		if (entry->d_tag == DT_SYMTAB)
			tables.symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			tables.names = address;
		else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
			tables.relocations[entry->d_tag == DT_JMPREL] = address;
		else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
			tables.bytes[entry->d_tag == DT_PLTRELSZ] = value;
		else if (entry->d_tag == DT_RELACOUNT)
			tables.nameless = value;
	}
	return tables;
}

/* The loader protects the whole pages of that segment once it has filled them. */
static void clear_slot(const struct dl_phdr_info *module, entry_point **slot)
{
	const ElfW(Phdr) *segment = find_segment(module, PT_GNU_RELRO);
	char *page = pin_align_down(slot, pin_page_size());
	uintptr_t start = segment ? module->dlpi_addr + segment->p_vaddr : 0;
	bool is_protected = segment && (uintptr_t)slot >= start &&
			    (uintptr_t)page + pin_page_size() <= start + segment->p_memsz;

	if (is_protected && mprotect(page, pin_page_size(), PROT_READ | PROT_WRITE) != 0)
		return;
	*slot = NULL;
	if (is_protected)
		mprotect(page, pin_page_size(), PROT_READ);
}

static void read_relocation(struct survey *survey, const struct dl_phdr_info *module,
			    const struct tables *tables, const ElfW(Rela) * relocation)
{
	const ElfW(Sym) *symbol = &tables->symbols[ELF64_R_SYM(relocation->r_info)];

	if (symbol->st_shndx != SHN_UNDEF || !is_of_concern(tables->names + symbol->st_name))
		return;
	const char *name = tables->names + symbol->st_name;
	const struct entry *entry = find_entry(name);
	entry_point **slot = (entry_point **)(module->dlpi_addr + relocation->r_offset);

	if (!entry)
		snprintf(survey->unknown, sizeof(survey->unknown), "%s", name);
	else if (!survey->has_driver && ELF64_ST_BIND(symbol->st_info) == STB_WEAK &&
		 *slot == entry->wrapper)
		clear_slot(module, slot);
}

static int read_module(struct dl_phdr_info *module, size_t size, void *arg)
{
	struct survey *survey = arg;

	(void)size;
	if (module->dlpi_subs != unloadings)
		surveyed = 0;
	unloadings = module->dlpi_subs;
	if (survey->position++ < surveyed)
		return 0;
	surveyed = survey->position;
	struct tables tables = read_tables(module);

	for (int i = 0; i < 2 && tables.symbols && tables.names; i++)
		for (size_t index = i ? 0 : tables.nameless;
		     tables.relocations[i] && index < tables.bytes[i] / sizeof(ElfW(Rela)); index++)
			read_relocation(survey, module, &tables, &tables.relocations[i][index]);
	return 0;
}

static int is_driver(struct dl_phdr_info *module, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	return strstr(basename(module->dlpi_name), "libcuda.so") != NULL;
}

/* glibc would leave its lock on the list held in a child.  Recursive, for a fork in a handler. */
static struct PIN_LOCKABLE recursive_lock {
	pthread_mutex_t posix; /* of a kind that knows its owner */
} against_fork = { PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP };

static void keep_out(void) PIN_ACQUIRES(against_fork) PIN_UNCHECKED
{
	pthread_mutex_lock(&against_fork.posix);
}

static void let_in(void) PIN_RELEASES(against_fork) PIN_UNCHECKED
{
	int code = pthread_mutex_unlock(&against_fork.posix);

	pin_assert(code == 0);
}

static void start_anew(void)
{
	against_fork.posix = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

static int visit_modules(int (*visit)(struct dl_phdr_info *, size_t, void *), void *arg)
	PIN_REQUIRES(against_fork)
{
	return dl_iterate_phdr(visit, arg);
}

static __attribute__((constructor)) void on_load(void)
{
	pthread_atfork(keep_out, let_in, start_anew);
}

void survey_modules(void)
{
	keep_out();
	struct survey survey = { .has_driver = visit_modules(is_driver, NULL) };

	visit_modules(read_module, &survey);
	let_in();
	if (survey.unknown[0])
		stand_down("the program links to %s, which is unknown to us", survey.unknown);
}

bool is_in_executable(const void *address)
{
	Dl_info executable;
	Dl_info module;

	return dladdr((void *)getauxval(AT_ENTRY), &executable) && dladdr(address, &module) &&
	       executable.dli_fbase == module.dli_fbase;
}
