/* prefault.h - bring fresh pages into memory. */
#ifndef PIN_PREFAULT_H
#define PIN_PREFAULT_H

#include "base/compiler.h"

/* From this size, several threads may share the work. */
#define PIN_PARALLEL_FROM (16 * PIN_MIB)

/* Returns false if the kernel says that it could not supply every page.  No data changes.
 * Threads divide the range at multiples of `unit`.  A file's pages come in by reading. */
bool pin_prefault(char *base, size_t size, size_t unit, bool is_writing);

#endif
