/* gains.h - what the library has done for the program, for the summary and the trace. */
#ifndef PIN_ON_USE_GAINS_H
#define PIN_ON_USE_GAINS_H

#include <stddef.h>

/* The first three are bytes of our blocks, and the others host allocations. */
enum gain { DIRECT, STAGED, PAGEABLE, POOLED, FROM_DRIVER, GAINS };

void count(enum gain gain, size_t amount);

#endif
