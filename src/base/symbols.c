/* symbols.c - search a library's table of dynamic symbols. */
#include "base/symbols.h"

#include "base/compiler.h"

#include <string.h>

enum { OLDER_VERSION = 0x8000 };

struct tables {
	ElfW(Sym) * symbols;
	const char *names;
	const uint16_t *versions;
	const uint32_t *gnu_hash;
	const uint32_t *old_hash;
};

static uintptr_t distance(uintptr_t one, uintptr_t other)
{
	return one > other ? one - other : other - one;
}

/* The loader relocates the entries only where they are writable, and a vDSO may have been linked at
 * any address.  So take whichever reading lies nearer to the library. */
static void *address_in(struct pin_library library, uintptr_t value)
{
	uintptr_t inside = (uintptr_t)library.dynamic;

	return (void *)(distance(value, inside) < distance(library.base + value, inside)
				? value
				: library.base + value);
}

static struct tables read_tables(struct pin_library library)
{
	struct tables tables = { 0 };

	for (const ElfW(Dyn) *entry = library.dynamic; entry && entry->d_tag != DT_NULL; entry++) {
		void *address = address_in(library, entry->d_un.d_ptr);

		if (entry->d_tag == DT_SYMTAB)
			tables.symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			tables.names = address;
		else if (entry->d_tag == DT_VERSYM)
			tables.versions = address;
		else if (entry->d_tag == DT_GNU_HASH)
			tables.gnu_hash = address;
		else if (entry->d_tag == DT_HASH)
			tables.old_hash = address;
	}
	return tables;
}

static bool defines(const struct tables *tables, uint32_t index, const char *name)
{
	const ElfW(Sym) *symbol = &tables->symbols[index];

	return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
	       !(tables->versions && tables->versions[index] & OLDER_VERSION) &&
	       strcmp(tables->names + symbol->st_name, name) == 0;
}

/* The table is four counts, a Bloom filter, the buckets, and a word for each hashed symbol, whose
 * lowest bit ends a chain.  Returns 0 if the name is not there. */
static uint32_t search_gnu_hash(const struct tables *tables, const char *name)
{
	enum { BUCKET_COUNT, FIRST_HASHED, FILTER_WORDS, HEADER_WORDS = 4 };
	const uint32_t *header = tables->gnu_hash;
	const uint32_t *buckets =
		header + HEADER_WORDS + header[FILTER_WORDS] * (sizeof(ElfW(Addr)) / 4);
	const uint32_t *chains = buckets + header[BUCKET_COUNT];
	uint32_t hash = 5381;

	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	uint32_t index = header[BUCKET_COUNT] ? buckets[hash % header[BUCKET_COUNT]] : 0;

	while (index != 0 && !defines(tables, index, name))
		index = chains[index - header[FIRST_HASHED]] & 1 ? 0 : index + 1;
	return index;
}

/* Few libraries have only the old table.  Its second word counts the symbols. */
static uint32_t search_all(const struct tables *tables, const char *name)
{
	for (uint32_t index = 1; tables->old_hash && index < tables->old_hash[1]; index++)
		if (defines(tables, index, name))
			return index;
	return 0;
}

ElfW(Sym) * pin_find_symbol(struct pin_library library, const char *name)
{
	struct tables tables = read_tables(library);

	if (!tables.symbols || !tables.names)
		return NULL;
	uint32_t index =
		tables.gnu_hash ? search_gnu_hash(&tables, name) : search_all(&tables, name);

	return index ? &tables.symbols[index] : NULL;
}

void *pin_find_function(struct pin_library library, const char *name)
{
	const ElfW(Sym) *symbol = pin_find_symbol(library, name);

	return symbol ? (void *)(library.base + symbol->st_value) : NULL;
}
