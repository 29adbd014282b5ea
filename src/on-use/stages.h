/* stages.h - have the driver read a registered source from a pageable copy of it.
 *
 * It then does just what it would have done without us.  A pinned stage would be faster, but could
 * be needed only while the device is busy, when pinning one might wait for good. */
#ifndef PIN_ON_USE_STAGES_H
#define PIN_ON_USE_STAGES_H

#include "on-use/operands.h"

/* These make the call.  They return false, and make none, if there is no memory for the stage.  The
 * second stages only the sources that are to be read during the call. */
bool send_from_stage(const struct call *call, const struct operand *source, CUresult *result);
bool send_batch_from_stages(const struct call *call, CUresult *result);

#endif
