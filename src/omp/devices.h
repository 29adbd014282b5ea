/* devices.h - follow the OpenMP runtime's devices: their numbers, and which of them are alive. */
#ifndef PIN_OMP_DEVICES_H
#define PIN_OMP_DEVICES_H

#include "base/compiler.h"

/* Tells the core of the runtime.  Call it before anything that may start the targets. */
void pin_omp_devices_set_up(void);

/* Turns the value of pin_device or preferred_device into pinalloc's.  The host asks for nothing. */
#define PIN_OMP_NO_SUCH_DEVICE ((uintptr_t)INT32_MAX)
uintptr_t pin_omp_device_trait(uintptr_t number);

/* The program has chosen that device; it is about to use it; it has shut its devices down. */
void pin_omp_note_chosen(int device);
void pin_omp_note_used(int device);
void pin_omp_note_openacc(void); /* it has started the device of its choice */
void pin_omp_note_shutdown(bool is_certain);

/* Gives the blocks to the next context, if the last one has ended. */
void pin_omp_resume(void);

/* Whether a device is running that the program has not started itself.  Asking forgets it. */
bool pin_omp_have_we_started_one(void);

#endif
