/* reach.h - tell whether LD_PRELOAD will reach a program. */
#ifndef PIN_TOOL_REACH_H
#define PIN_TOOL_REACH_H

/* Looks the program up as execvp() would, and warns if `library` cannot be
 * loaded into it.  Says nothing of a program that it cannot find. */
void warn_if_unreachable(const char *program, const char *library);

#endif
