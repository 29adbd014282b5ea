/* loader.h - keep clear of the dynamic loader while a constructor has its lock. */
#ifndef PIN_LOADER_H
#define PIN_LOADER_H

#include "base/text.h"

/* Returns true once this thread can call the loader without waiting for another thread's
 * constructor.  False if that constructor has kept us waiting for `patience`, which counts from
 * when the first thread began to wait: it may be waiting for us. */
bool pin_await_loader(uint64_t patience);

/* Whether a library whose file name begins like that is loaded.  Waits for no constructor. */
bool pin_is_library_loaded(struct pin_slice prefix);

void pin_loader_reset_in_child(void);

#endif
