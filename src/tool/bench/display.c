/* display.c - figures, as `pinalloc bench` shows them. */
#include "tool/bench/display.h"

#include <stdio.h>

/* About three significant digits. */
static struct figure figure_in(const char *unit, double value)
{
	int decimals = (value < 100) + (value < 10);
	struct figure figure;

	snprintf(figure.text, sizeof(figure.text), "%.*f %s", decimals, value, unit);
	return figure;
}

struct figure duration_figure(double seconds)
{
	if (seconds < 1e-6)
		return figure_in("ns", seconds * 1e9);
	if (seconds < 1e-3)
		return figure_in("us", seconds * 1e6);
	return seconds < 1 ? figure_in("ms", seconds * 1e3) : figure_in("s", seconds);
}

struct figure bandwidth_figure(double bytes_per_second)
{
	return figure_in("GiB/s", bytes_per_second / (1 << 30));
}
