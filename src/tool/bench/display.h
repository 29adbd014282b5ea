/* display.h - figures and progress, as `pinalloc bench` shows them. */
#ifndef PIN_TOOL_DISPLAY_H
#define PIN_TOOL_DISPLAY_H

struct figure {
	char text[32];
};

struct figure duration_figure(double seconds);
struct figure bandwidth_figure(double bytes_per_second);

/* Shows what is going on, if stderr is a terminal, until it is cleared. */
__attribute__((format(printf, 1, 2))) void show_progress(const char *format, ...);
void clear_progress(void);

#endif
