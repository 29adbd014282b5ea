/* library.h - have the next program preload one of our libraries.  A failure ends this one. */
#ifndef PIN_TOOL_LIBRARY_H
#define PIN_TOOL_LIBRARY_H

/* The caller frees it. */
char *library_path(const char *name);
void preload_library(const char *name);
void set_variable(const char *name, const char *value);

#endif
