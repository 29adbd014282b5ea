/* devices.h - the plugins of a run.  Each call lets other threads run, and fails at times. */
#ifndef TEST_SCHEDULER_DEVICES_H
#define TEST_SCHEDULER_DEVICES_H

#include "base/compiler.h"

/* Takes holds, whose work is an atomic_bool that turns true. */
#define PROVIDER_NAME "provider"

void attach_devices(void);
void stop_failures(void);

/* These do nothing where the plan has no such device. */
void attach_or_detach_guest(void);
void attach_or_detach_provider(void);
void reset_provider(void);

/* Whether whoever pins pin_alloc's blocks has this range, or may just have lost it. */
bool is_pinned_as_planned(const void *address, size_t size);

/* The program's own munlockall does that to them. */
void allow_lost_pins(void);

bool is_registered_on_use(const void *address, size_t size);
size_t bytes_known_to_devices(void);

#endif
