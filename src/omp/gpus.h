/* gpus.h - the few questions that we put to a driver which the OpenMP runtime has loaded.
 *
 * They do not go through the plugins, which may be starting and asking us.  None loads a driver. */
#ifndef PIN_OMP_GPUS_H
#define PIN_OMP_GPUS_H

#include <stdbool.h>
#include <stddef.h>

/* For a module's constructor, which has the loader's lock.  Nothing else here needs that lock, so a
 * thread that a constructor waits for may call the rest. */
void pin_omp_find_drivers(void);

bool pin_omp_has_cuda(void);
bool pin_omp_has_hsa(void);

/* The GPU whose own memory that is, or -1. */
int pin_omp_cuda_ordinal_of(const void *address);
int pin_omp_hsa_ordinal_of(const void *address);

/* This thread's current one, or NULL. */
void *pin_omp_cuda_context(void);
void pin_omp_cuda_restore_context(void *context);

/* With shared virtual memory, the latest lock of a page decides whether the GPUs see the host's
 * writes at once.  This makes them do so again.  Without, it does nothing. */
void pin_omp_hsa_make_coherent(void *base, size_t size);

#endif
