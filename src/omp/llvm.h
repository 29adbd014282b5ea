/* llvm.h - LLVM's offload library: whether it is running, and which GPU each of its devices is. */
#ifndef PIN_OMP_LLVM_H
#define PIN_OMP_LLVM_H

#include "base/compiler.h"

enum { PIN_OMP_MOST_DEVICES = 64 };

/* The library ends with the last module that has given it images, and then crashes if it is called.
 * Another thread may unload that module at any time.  So a call is made only between these two,
 * which put the end off.  Entering is false, and needs no leaving, if it has no module. */
bool pin_omp_llvm_enter(void);
void pin_omp_llvm_leave(void);

/* The library remembers the images of modules that have gone, and would read them when it gets the
 * next.  So if we have put its end off, that must come first. */
void pin_omp_llvm_await_end(void);

/* A module enters when the library has got its images.  Dropping it tells whether it was the last,
 * and must be followed by leaving. */
void pin_omp_llvm_add_module(void);
bool pin_omp_llvm_drop_module(void);

bool pin_omp_llvm_has_modules(void);

/* Whether any module has come, even if all have gone again. */
bool pin_omp_has_seen_llvm(void);

/* 0 unless the library is running. */
int pin_omp_llvm_device_count(void);

struct pin_omp_gpu {
	const char *plugin; /* NULL if the device is no GPU that we know */
	int ordinal;
};

/* The first question about a device starts it, if the library has not. */
struct pin_omp_gpu pin_omp_llvm_gpu(int device);

#endif
