/* progress.h - one line on a terminal that says what is going on. */
#ifndef PIN_TOOL_PROGRESS_H
#define PIN_TOOL_PROGRESS_H

/* Shows what is going on, if stderr is a terminal, until it is cleared. */
__attribute__((format(printf, 1, 2))) void show_progress(const char *format, ...);
void clear_progress(void);

#endif
