/* redirect.c - rewrite entries of a library's table of dynamic symbols. */
#include "base/redirect.h"

#include "base/compiler.h"
#include "base/pagesize.h"
#include "base/symbols.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The linker's names for the start and the dynamic section of the library that this is in. */
extern __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;
extern ElfW(Dyn) _DYNAMIC[]; /* NOLINT(readability-redundant-declaration): musl has none */

/* On some machines the table shares its segment with the code. */
static int protection_at(const struct link_map *library, const void *address)
{
	const ElfW(Ehdr) *header = (const void *)library->l_addr;
	const ElfW(Phdr) *segments = (const void *)(library->l_addr + header->e_phoff);
	uintptr_t offset = (uintptr_t)address - library->l_addr;

	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD &&
		    offset - segments[i].p_vaddr < segments[i].p_memsz)
			return PROT_READ | (segments[i].p_flags & PF_X ? PROT_EXEC : 0) |
			       (segments[i].p_flags & PF_W ? PROT_WRITE : 0);
	return PROT_READ;
}

int pin_redirect(const struct link_map *library, const char *const *names, size_t count)
{
	struct pin_library ours = { (uintptr_t)&__ehdr_start, _DYNAMIC };
	struct pin_library theirs = { library->l_addr, library->l_ld };
	uintptr_t lowest = UINTPTR_MAX;
	uintptr_t highest = 0;

	for (size_t i = 0; i < count; i++) {
		uintptr_t symbol = (uintptr_t)pin_find_symbol(theirs, names[i]);

		lowest = symbol ? pin_min(lowest, symbol) : lowest;
		highest = pin_max(highest, symbol);
	}
	if (!highest)
		return 0;
	char *start = pin_align_down((void *)lowest, pin_page_size());
	size_t size = highest + sizeof(ElfW(Sym)) - (uintptr_t)start;
	int protection = protection_at(library, start);

	if (syscall(SYS_mprotect, start, size, protection | PROT_WRITE) != 0)
		return errno;
	for (size_t i = 0; i < count; i++) {
		ElfW(Sym) *symbol = pin_find_symbol(theirs, names[i]);
		void *function = pin_find_function(ours, names[i]);

		/* The loader adds the library's base to the value, which may wrap around. */
		if (symbol && function)
			symbol->st_value = (uintptr_t)function - library->l_addr;
	}
	syscall(SYS_mprotect, start, size, protection);
	return 0;
}
