/* loader.h - the loader's functions as they are without our hooks. */
#ifndef PIN_ON_USE_LOADER_H
#define PIN_ON_USE_LOADER_H

#include <dlfcn.h>
#include <stdbool.h>

/* These leave no error behind.  The library stays open. */
void *look_up_quietly(void *library, const char *name);
void *open_if_loaded(const char *name);

bool is_first_to_define_dlsym(void);

#endif
