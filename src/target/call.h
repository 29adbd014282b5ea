/* call.h - every call into a plugin.  No lock may be held. */
#ifndef PIN_CALL_H
#define PIN_CALL_H

#include "target/target.h"

extern const struct pin_host pin_plugin_host;

/* Checks a descriptor and copies it, with the callbacks that it predates as NULL.
 * The error is ENOEXEC for another ABI, and otherwise EINVAL. */
bool pin_copy_descriptor(struct pin_plugin *copy, const struct pin_plugin *descriptor,
			 struct pin_error *error);

/* Whether this thread is in a plugin's callback. */
bool pin_is_inside_plugin(void);

/* Fills in target->offer.  See pinalloc-plugin.h for ENODEV and EAGAIN. */
bool pin_call_start(struct pin_target *target, bool is_joining, struct pin_error *error);
void pin_call_stop(const struct pin_target *target);

void pin_call_describe(const struct pin_target *target, int ordinal,
		       struct pin_plugin_device *device);

enum pin_range_call { PIN_ALLOCATE, PIN_RELEASE, PIN_REGISTER, PIN_UNREGISTER };

bool pin_call_range(const struct pin_target *target, enum pin_range_call call,
		    struct pin_range *range, struct pin_error *error);

uint64_t pin_call_current_context(const struct pin_target *target);

uint64_t pin_call_count_resets(const struct pin_target *target);
bool pin_call_is_lost(const struct pin_target *target, const struct pin_range *range);

bool pin_call_hold_begin(const struct pin_target *target, uintptr_t work, uintptr_t *token,
			 struct pin_error *error);

uint32_t pin_call_hold_flags(const struct pin_target *target, uintptr_t token);

/* Gives 0, EAGAIN or, with `error` filled in, another number.  0 ends the hold. */
int pin_call_hold_poll(const struct pin_target *target, uintptr_t token, struct pin_error *error);

#endif
