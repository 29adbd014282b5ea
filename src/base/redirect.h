/* redirect.h - make a library's own entries for some functions lead to the front end's.
 *
 * A module that is loaded with RTLD_DEEPBIND, and dlsym on a library's handle, find that library's
 * functions although a front end is preloaded.  They would then be given blocks that they do not
 * know.  This file is linked into the front ends that need it. */
#ifndef PIN_REDIRECT_H
#define PIN_REDIRECT_H

#include <link.h>
#include <stddef.h>

/* Passes over the names that either library lacks.  Takes no lock and does not call malloc, so only
 * one thread may call it for a library.  Returns 0 or an error number. */
int pin_redirect(const struct link_map *library, const char *const *names, size_t count);

#endif
