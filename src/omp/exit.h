/* exit.h - let a forked child exit, although we have started libgomp's device in its parent.
 *
 * libgomp shuts a running device down at exit.  In a child the driver refuses that, and libgomp
 * ends the process with an error.  Without us the device might never have run. */
#ifndef PIN_OMP_EXIT_H
#define PIN_OMP_EXIT_H

#include <stdbool.h>

/* False if this library came by dlopen, so that libgomp's calls of atexit pass it by.  The answer
 * holds once libgomp has counted its devices. */
bool pin_omp_sees_exit_handlers(void);

/* From now on, libgomp's clean-up is left out in this process's children. */
void pin_omp_note_device_started(void);

#endif
