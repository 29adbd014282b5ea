/* stats.h - the counters. */
#ifndef PIN_STATS_H
#define PIN_STATS_H

/* Prints what PINALLOC_STATS asks for, and ends the trace with a last sample. */
void pin_report_at_exit(void);

#endif
