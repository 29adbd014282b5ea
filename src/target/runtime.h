/* runtime.h - the offload runtime of a program that knows nothing of us, as a front end sees it. */
#ifndef PIN_RUNTIME_H
#define PIN_RUNTIME_H

#include "base/compiler.h"

struct pin_runtime {
	/* As pin_host's ask_runtime. */
	int (*start_device)(const char *plugin, int ordinal, int (*can_start)(int ordinal));
	bool (*has_devices)(void);
	atomic_bool is_disabled;  /* no driver may be started, only joined */
	atomic_bool is_shut_down; /* what has lost its device waits for the next */
};

/* NULL if there is none. */
extern _Atomic(const struct pin_runtime *) pin_runtime;

#define pin_runtime_is(flag) \
	(atomic_load(&pin_runtime) && atomic_load(&atomic_load(&pin_runtime)->flag))

#endif
