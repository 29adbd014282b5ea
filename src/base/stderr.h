/* stderr.h - write to the standard error that the user gave the process, and keep no descriptor. */
#ifndef PIN_STDERR_H
#define PIN_STDERR_H

#include "base/compiler.h"

/* Notes which file descriptor 2 is.  With `is_binding`, for a program that knows nothing of us and
 * may reuse the number, no other file is written to from then on, except a terminal. */
void pin_stderr_remember(bool is_binding);

/* Many programs close stderr in an exit handler.  This has it duplicated as exit begins.  It calls
 * malloc, and works on the main thread alone. */
void pin_stderr_keep_over_exit(void);

/* Descriptor 2, or -1 if that is no longer ours to write to. */
int pin_stderr(void);

/* The same for the end of the process, when the file is opened again if need be. */
int pin_stderr_at_exit(void);

#endif
