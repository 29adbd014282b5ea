/* display.h - figures, as `pinalloc bench` shows them. */
#ifndef PIN_TOOL_DISPLAY_H
#define PIN_TOOL_DISPLAY_H

struct figure {
	char text[32];
};

struct figure duration_figure(double seconds);
struct figure bandwidth_figure(double bytes_per_second);

#endif
