/* llvm.h - LLVM's offload library: whether it is running, and which GPU each of its devices is. */
#ifndef PIN_OMP_LLVM_H
#define PIN_OMP_LLVM_H

#include "base/compiler.h"

enum { PIN_OMP_MOST_DEVICES = 64 };

/* Counts the modules that have given the library their images.  It ends with the last of them, and
 * then crashes if it is called. */
extern _Atomic int pin_omp_llvm_modules;

/* For each such module, before the library hears of it. */
void pin_omp_llvm_note_module(void);

/* Whether any module has come, even if all have gone again.  The count is 0 unless it is running.
 */
bool pin_omp_has_seen_llvm(void);
int pin_omp_llvm_device_count(void);

struct pin_omp_gpu {
	const char *plugin; /* NULL if the device is no GPU that we know */
	int ordinal;
};

/* The first question about a device starts it, if the library has not. */
struct pin_omp_gpu pin_omp_llvm_gpu(int device);

#endif
