/* symbols.h - look a function up in one loaded library, without the loader and its lock. */
#ifndef PIN_SYMBOLS_H
#define PIN_SYMBOLS_H

#include <link.h>

/* A library's load address and its dynamic section. */
struct pin_library {
	ElfW(Addr) base;
	const ElfW(Dyn) * dynamic;
};

/* The default version of the function that the library itself defines under that name, or NULL. */
ElfW(Sym) * pin_find_symbol(struct pin_library library, const char *name);
void *pin_find_function(struct pin_library library, const char *name);

#endif
