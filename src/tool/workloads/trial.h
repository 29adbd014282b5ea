/* trial.h - fill in a trial's outcome. */
#ifndef PIN_WORKLOADS_TRIAL_H
#define PIN_WORKLOADS_TRIAL_H

#include "tool/workloads/harness.h"
#include "tool/workloads/workloads.h"

/* Runs batches untimed for a while, then timed.  Each unit of a batch's count
 * is `operations` operations. */
void trial_time(struct trial *trial, batch_fn *batch, void *context, size_t operations);

/* Records the memory that is locked now, with live_bytes in use. */
void trial_note_memory(struct trial *trial, uint64_t live_bytes);

/* The same for a pattern that keeps no blocks: it allocates one for the purpose. */
void trial_note_one_block(struct trial *trial, uint32_t size);

#endif
