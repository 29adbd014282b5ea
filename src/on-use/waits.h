/* waits.h - wait for the device, and find out whether a wait could last.
 *
 * The device's work may be waiting for the program, as a kernel that spins on a flag in host memory
 * does.  So we wait for it only where the driver would have.  The driver may also wait for all of
 * it whenever it pins or unpins, so we have it do that only while the devices are idle. */
#ifndef PIN_ON_USE_WAITS_H
#define PIN_ON_USE_WAITS_H

#include "on-use/driver.h"

/* Sees out the stream's work so far, spinning or asleep as the program has chosen. */
CUresult await_stream(CUstream stream);

/* Whether the stream has no work, and none of another stream's to wait for. */
bool is_free_to_run(CUstream stream);

/* Waits for the work of every context, as the driver's free does.  False if that has failed, or
 * would spoil a capture. */
bool finish_all_work(void);

/* Whether no context has work or a capture. */
bool are_devices_idle(void);

#endif
