/* libc-table.h - read and change libc's table of dynamic symbols.
 *
 * Neither function takes a lock or calls malloc, as dlsym does.  They look only at the libraries
 * that the program was started with, which never go. */
#ifndef PIN_PRELOAD_LIBC_TABLE_H
#define PIN_PRELOAD_LIBC_TABLE_H

/* The function that this library hides: libc's, or that of an interposer in between.  Or NULL. */
void *pin_find_next(const char *name);

/* Has libc's entries for malloc and its family lead to ours; see base/redirect.h.  __libc_malloc
 * and its kin still lead to glibc's heap.  Returns 0 or an error number. */
int pin_redirect_family(void);

#endif
